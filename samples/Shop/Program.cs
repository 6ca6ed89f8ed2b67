// A small shop's back end with simulated customers, to have something worth profiling.
// It prints "ready" once it is warm, and runs until its standard input closes.
//
// Three faults are planted for the flame graph to find:
//  - Catalog.Suggest compares a misspelt word with every product's name.
//  - Validator.CheckCoupon builds its regular expression anew for each line of an order.
//  - Recommender.AlsoBought regroups the whole order history for each page.
// Incidents.cs has a leak, a hang and a slow call, which begin when you ask for them.
// Some methods are marked NoInlining, so that they keep a frame of their own.
using System;
using System.Linq;
using System.Text.Json;
using System.Threading;
using System.Threading.Tasks;

namespace Shop
{
    static class Program
    {
        static void Main(string[] args)
        {
            Array.ForEach(args, Incidents.Begin);
            var catalog = new Catalog(productCount: 1500);
            var server = new Server(catalog);
            for (int seed = 0; seed < 4; seed++)
                _ = new Customer(seed, catalog).BrowseAsync(server).ContinueWith(
                    visit => Environment.FailFast("A customer gave up.", visit.Exception));

            Thread.Sleep(TimeSpan.FromSeconds(3));
            Console.WriteLine("ready");
            for (string line; (line = Console.ReadLine()) != null;)
                Incidents.Begin(line.Trim());
        }
    }

    sealed class Customer
    {
        readonly Random random;
        readonly Catalog catalog;

        public Customer(int seed, Catalog catalog)
        {
            random = new Random(seed);
            this.catalog = catalog;
        }

        public async Task BrowseAsync(Server server)
        {
            while (true)
            {
                await server.HandleAsync("/search", SearchText());
                await server.HandleAsync("/product", AnyProduct().Id.ToString());
                Order order = FillCart();
                await server.HandleAsync("/checkout", JsonSerializer.Serialize(order));
                await Incidents.AfterCheckoutAsync(order);
                // Fewer customers come during an incident, so that it is the only thing wrong.
                if (Incidents.AnyHasBegun)
                    await Task.Delay(60);
            }
        }

        Product AnyProduct() => catalog.Products[random.Next(catalog.Products.Count)];

        // Every fifth search has a letter missing.
        string SearchText()
        {
            string name = AnyProduct().Name;
            return random.Next(5) == 0 ? name.Remove(2, 1) : name.Split(' ')[1];
        }

        Order FillCart() => new Order
        {
            Email = $"customer{random.Next(10000)}@example.com",
            Coupon = $"WINTER-{random.Next(5, 30)}",
            Lines = Enumerable.Range(0, random.Next(10, 70))
                .Select(_ => new OrderLine { ProductId = AnyProduct().Id, Quantity = random.Next(1, 4) })
                .ToList(),
        };
    }
}
