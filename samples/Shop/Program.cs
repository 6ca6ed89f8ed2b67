// A small shop's back end with simulated customers, to have something worth profiling.
// It prints "ready" once it is warm, and runs until its standard input closes.
//
// Three faults are planted for the flame graph to find:
//  - Catalog.Suggest compares a misspelt word with every product's name.
//  - Validator.CheckCoupon builds its regular expression anew for each line of an order.
//  - Recommender.AlsoBought regroups the whole order history for each page.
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
        static void Main()
        {
            var catalog = new Catalog(productCount: 1500);
            var server = new Server(catalog);
            for (int seed = 0; seed < 4; seed++)
                _ = new Customer(seed, catalog).BrowseAsync(server).ContinueWith(
                    visit => Environment.FailFast("A customer gave up.", visit.Exception));

            Thread.Sleep(TimeSpan.FromSeconds(3));
            Console.WriteLine("ready");
            Console.In.ReadToEnd();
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
                await server.HandleAsync("/checkout", JsonSerializer.Serialize(FillCart()));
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
