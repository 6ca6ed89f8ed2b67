using System;
using System.Text.Json;
using System.Threading.Tasks;

namespace Shop
{
    // Routes a request, and answers with JSON.
    sealed class Server
    {
        readonly Catalog catalog;
        readonly Recommender recommender;
        readonly Checkout checkout;

        public Server(Catalog catalog)
        {
            this.catalog = catalog;
            recommender = new Recommender(catalog);
            checkout = new Checkout(catalog);
        }

        public async Task<byte[]> HandleAsync(string path, string body)
        {
            await Task.Yield(); // As if the request had come from a socket.
            object answer = path switch
            {
                "/search" => await SearchAsync(body),
                "/product" => await ShowProductAsync(int.Parse(body)),
                "/checkout" => await checkout.PlaceOrderAsync(body),
                _ => throw new ArgumentException($"no route for {path}"),
            };
            return JsonSerializer.SerializeToUtf8Bytes(answer);
        }

        async Task<object> SearchAsync(string text)
        {
            var found = await catalog.FindAsync(text);
            return found.Count > 0 ? found : catalog.Suggest(text);
        }

        async Task<object> ShowProductAsync(int id)
        {
            Product product = await catalog.GetAsync(id);
            return new { Product = product, AlsoBought = recommender.AlsoBought(product) };
        }
    }
}
