using System;
using System.Collections.Generic;
using System.Linq;
using System.Text;
using System.Text.Json;
using System.Text.RegularExpressions;
using System.Threading.Tasks;

namespace Shop
{
    sealed class OrderLine
    {
        public int ProductId { get; set; }
        public int Quantity { get; set; }
    }

    sealed class Order
    {
        public string Email { get; set; }
        public string Coupon { get; set; }
        public List<OrderLine> Lines { get; set; }
    }

    static class Validator
    {
        static readonly Regex Email = new Regex(@"^[\w.+-]+@([\w-]+\.)+[a-z]{2,}$");

        public static void CheckEmail(string address)
        {
            if (!Email.IsMatch(address))
                throw new FormatException($"{address} is not an email address");
        }

        // Returns the discount as a fraction.
        public static decimal CheckCoupon(string code)
        {
            var coupon = new Regex(
                @"^(spring|summer|autumn|winter|welcome|loyal(ty)?)-(?<percent>\d{1,2})(-[a-z0-9]{4,8})?$",
                RegexOptions.IgnoreCase);
            Match match = coupon.Match(code);
            return match.Success ? decimal.Parse(match.Groups["percent"].Value) / 100 : 0;
        }
    }

    sealed class Checkout
    {
        readonly Catalog catalog;

        public Checkout(Catalog catalog) => this.catalog = catalog;

        public async Task<object> PlaceOrderAsync(string json)
        {
            Order order = JsonSerializer.Deserialize<Order>(json);
            Validator.CheckEmail(order.Email);
            decimal total = await PriceAsync(order);
            return new { Total = total, Invoice = RenderInvoice(order, total) };
        }

        async Task<decimal> PriceAsync(Order order)
        {
            decimal total = 0;
            foreach (OrderLine line in order.Lines)
            {
                Product product = await catalog.GetAsync(line.ProductId);
                total += product.Price * line.Quantity * (1 - Validator.CheckCoupon(order.Coupon));
            }
            return total;
        }

        string RenderInvoice(Order order, decimal total)
        {
            var invoice = new StringBuilder($"Invoice for {order.Email}, {DateTime.UtcNow:D}\n");
            foreach (OrderLine line in order.Lines.OrderBy(line => catalog.Products[line.ProductId].Name))
            {
                Product product = catalog.Products[line.ProductId];
                invoice.AppendFormat("{0,-32} {1,3} x {2,8:N2}\n", product.Name, line.Quantity, product.Price);
            }
            return invoice.AppendFormat("Total {0:N2}\n", total).ToString();
        }
    }
}
