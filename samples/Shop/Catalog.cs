using System;
using System.Collections.Generic;
using System.Linq;
using System.Runtime.CompilerServices;
using System.Threading.Tasks;

namespace Shop
{
    sealed class Product
    {
        public int Id { get; set; }
        public string Name { get; set; }
        public decimal Price { get; set; }
        public double Rating { get; set; }
        public string[] Tags { get; set; }
    }

    sealed class Catalog
    {
        static readonly string[] Materials = { "walnut", "copper", "linen", "ceramic", "leather", "bamboo" };
        static readonly string[] Things = { "kettle", "lantern", "blanket", "bookend", "planter", "satchel" };

        public IReadOnlyList<Product> Products { get; }

        public Catalog(int productCount)
        {
            var random = new Random(1);
            string Any(string[] words) => words[random.Next(words.Length)];

            Products = Enumerable.Range(0, productCount).Select(id => new Product
            {
                Id = id,
                Name = $"{Any(Materials)} {Any(Things)} no. {id}",
                Price = random.Next(300, 20000) / 100m,
                Rating = Math.Round(1 + 4 * random.NextDouble(), 1),
                Tags = new[] { Any(Materials), Any(Things) },
            }).ToList();
        }

        public Task<Product> GetAsync(int id) => Task.FromResult(Products[id]);

        [MethodImpl(MethodImplOptions.NoInlining)]
        public Task<List<Product>> FindAsync(string text) => Task.FromResult(Products
            .Where(product => product.Name.Contains(text, StringComparison.OrdinalIgnoreCase))
            .OrderByDescending(product => product.Rating)
            .ThenBy(product => product.Price)
            .Take(100)
            .ToList());

        [MethodImpl(MethodImplOptions.NoInlining)]
        public List<Product> Suggest(string text) =>
            Products.OrderBy(product => EditDistance(text, product.Name)).Take(10).ToList();

        static int EditDistance(string from, string to)
        {
            int[] above = Enumerable.Range(0, to.Length + 1).ToArray();
            for (int i = 0; i < from.Length; i++)
            {
                var row = new int[to.Length + 1];
                row[0] = i + 1;
                for (int j = 0; j < to.Length; j++)
                {
                    int replace = above[j] + (from[i] == to[j] ? 0 : 1);
                    row[j + 1] = Math.Min(replace, Math.Min(row[j], above[j + 1]) + 1);
                }
                above = row;
            }
            return above[to.Length];
        }
    }

    sealed class Recommender
    {
        readonly Catalog catalog;
        readonly List<int[]> pastOrders;

        public Recommender(Catalog catalog)
        {
            this.catalog = catalog;
            var random = new Random(2);
            int[] Basket() => Enumerable.Range(0, 8).Select(_ => random.Next(catalog.Products.Count)).ToArray();
            pastOrders = Enumerable.Range(0, 700).Select(_ => Basket()).ToList();
        }

        [MethodImpl(MethodImplOptions.NoInlining)]
        public List<Product> AlsoBought(Product product) => pastOrders
            .Where(order => catalog.Products[order[0]].Tags.Intersect(product.Tags).Any())
            .SelectMany(order => order)
            .GroupBy(id => id)
            .OrderByDescending(purchases => purchases.Count())
            .Take(12)
            .Select(purchases => catalog.Products[purchases.Key])
            .ToList();
    }
}
