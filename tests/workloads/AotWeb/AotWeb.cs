// An ASP.NET Core service of the kind that NativeAOT supports. It prints "ready" and then its
// loopback address, and runs until its standard input closes.
using System;
using System.Collections.Generic;
using System.Linq;
using System.Text.Json.Serialization;
using System.Threading.Tasks;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Hosting;
using Microsoft.AspNetCore.Http;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Hosting;

namespace AotWeb
{
    public record Ticket(int Id, string Title);

    [JsonSerializable(typeof(List<Ticket>))]
    partial class Json : JsonSerializerContext
    {
    }

    static class Program
    {
        static async Task Search(HttpContext context)
        {
            await Task.Yield();
            int count = int.Parse((string)context.Request.RouteValues["count"]);
            List<Ticket> tickets = Enumerable.Range(0, count)
                .Select(id => new Ticket(id, $"ticket {id * 7919 % 1000}"))
                .OrderBy(ticket => ticket.Title)
                .ToList();
            await context.Response.WriteAsJsonAsync(tickets, Json.Default.ListTicket);
        }

        static void Main()
        {
            WebApplicationBuilder builder = WebApplication.CreateEmptyBuilder(new WebApplicationOptions());
            builder.WebHost.UseKestrelCore();
            builder.Services.AddRoutingCore();

            WebApplication app = builder.Build();
            app.Urls.Add("http://127.0.0.1:0");
            app.MapGet("/tickets/{count:int}", Search);
            app.Start();
            Console.WriteLine("ready");
            Console.WriteLine(app.Urls.Single());
            Console.In.ReadToEnd();
        }
    }
}
