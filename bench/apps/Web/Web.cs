// An ASP.NET Core service on Kestrel: MVC with binding and validation, minimal APIs, compression
// and exception handling. It prints "ready" and then its loopback address, and runs until its
// standard input closes.
using System;
using System.Collections.Concurrent;
using System.Collections.Generic;
using System.ComponentModel.DataAnnotations;
using System.Linq;
using System.Text.RegularExpressions;
using System.Threading.Tasks;
using System.Xml.Linq;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Http;
using Microsoft.AspNetCore.Mvc;
using Microsoft.Extensions.DependencyInjection;
using Microsoft.Extensions.Hosting;
using Microsoft.Extensions.Logging;

namespace Web
{
    public sealed class Ticket
    {
        [Required, StringLength(80)] public string Title { get; set; }
        [Required, EmailAddress] public string Owner { get; set; }
        [Range(1, 5)] public int Priority { get; set; }
        public List<string> Labels { get; set; } = new List<string>();
    }

    public sealed class Store : ConcurrentDictionary<int, Ticket>
    {
    }

    [ApiController, Route("tickets")]
    public sealed class TicketsController : ControllerBase
    {
        readonly Store store;

        public TicketsController(Store store) => this.store = store;

        [HttpPut("{id:int}")]
        public async Task<IActionResult> Put(int id, Ticket ticket)
        {
            await Task.Yield();
            store[id] = ticket;
            return CreatedAtAction(nameof(Get), new { id }, ticket);
        }

        [HttpGet("{id:int}")]
        public ActionResult<Ticket> Get(int id) => store.TryGetValue(id, out Ticket ticket) ? ticket : NotFound();

        [HttpGet]
        public IEnumerable<Ticket> Search([FromQuery] string pattern)
        {
            var regex = new Regex(pattern, RegexOptions.IgnoreCase);
            return store.Values.Where(ticket => regex.IsMatch(ticket.Title)).OrderBy(ticket => ticket.Owner).Take(20);
        }
    }

    static class Program
    {
        static void Main()
        {
            WebApplicationBuilder builder = WebApplication.CreateBuilder(
                new WebApplicationOptions { ContentRootPath = AppContext.BaseDirectory });
            builder.Logging.ClearProviders();
            builder.Services.AddSingleton<Store>().AddResponseCompression().AddProblemDetails().AddControllers();

            WebApplication app = builder.Build();
            app.Urls.Add("http://127.0.0.1:0");
            app.UseExceptionHandler();
            app.UseResponseCompression();
            app.MapControllers();
            app.MapGet("/labels", (Store store) => store.Values
                .SelectMany(ticket => ticket.Labels)
                .GroupBy(label => label)
                .ToDictionary(group => group.Key, group => group.Count()));
            app.MapGet("/urgent/{priority:int}", (Store store, int priority) => store.Values.AsQueryable()
                .Where(ticket => ticket.Priority >= priority)
                .Select(ticket => new { ticket.Title, ticket.Owner })
                .Take(10)
                .ToList());
            app.MapGet("/feed", (Store store) => Results.Text(
                new XElement("feed", store.Values.Take(30).Select(ticket => new XElement("entry", ticket.Title))).ToString(),
                "application/xml"));
            app.MapGet("/broken", string () => throw new InvalidOperationException("planted"));

            app.Start();
            Console.WriteLine("ready");
            Console.WriteLine(app.Urls.Single());
            Console.In.ReadToEnd();
        }
    }
}
