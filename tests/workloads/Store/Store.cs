// A web shop with a route for each way to be slow. Arguments: the URL of a downstream service, and
// the port of PostgreSQL. Every value that begins with "hush" is a secret that no output may have.
using System;
using System.Linq;
using System.Net.Http;
using System.Runtime.CompilerServices;
using System.Threading;
using System.Threading.Tasks;
using Microsoft.AspNetCore.Builder;
using Microsoft.AspNetCore.Hosting;
using Microsoft.Extensions.Logging;
#if WITH_DATABASE
using Microsoft.EntityFrameworkCore;
using Npgsql;
#endif

namespace Store;

static class Program
{
    public static string Downstream, Database;

    static void Main(string[] args)
    {
        Downstream = args[0].Replace("://", "://user:hushword@");
        Database = $"Host=127.0.0.1;Port={args[1]};Username=store;Password=hushpass;Database=postgres;GSS Encryption Mode=Disable";
        var builder = WebApplication.CreateBuilder();
        builder.Logging.ClearProviders();
        builder.WebHost.UseUrls("http://127.0.0.1:0");
        var app = builder.Build();

        app.MapGet("/orders/{id}", (string id, int ms) => Task.Delay(ms));
        app.MapGet("/files/{user}/{**path}", () => "file");
        app.MapGet("/fail", string () => throw new InvalidOperationException("hushfault"));
        app.MapGet("/light", (int rounds) => Work.Light(rounds));
        app.MapGet("/heavy", (int rounds) => Work.Heavy(rounds));
        app.MapGet("/quote", (int ms) => Pricing.Quote(ms));
        app.MapGet("/stock", (int ms) => Stock.Check(ms));
        app.MapGet("/legacy", (int ms) => Legacy.Fetch(ms));
#if WITH_DATABASE
        app.MapGet("/report", (int ms) => Reports.Monthly(ms));
        app.MapGet("/both", (int ms) => Task.WhenAll(Reports.Monthly(ms), Reports.Daily()));
        app.MapGet("/ledger", (int ms) => Ledger.Balance(ms));
#endif
        app.StartAsync().Wait();
        Console.WriteLine("ready");
        Console.WriteLine(app.Urls.First());
        Thread.Sleep(Timeout.Infinite);
    }
}

// Two routes share one helper, which runs after an await. Heavy does three times the work.
static class Work
{
    public static async Task<long> Light(int rounds) => await Shared(rounds);

    public static async Task<long> Heavy(int rounds) => await Shared(3 * rounds);

    static async Task<long> Shared(int rounds)
    {
        await Task.Yield();
        return Hash(rounds);
    }

    [MethodImpl(MethodImplOptions.NoInlining | MethodImplOptions.AggressiveOptimization)]
    static long Hash(int rounds)
    {
        long hash = 1;
        for (int i = 0; i < rounds; i++)
            hash = (hash ^ hash >> 29) * 6364136223846793005 + i;
        return hash;
    }
}

static class Pricing
{
    static readonly HttpClient Client = new(new SocketsHttpHandler { UseProxy = false });

    public static async Task<string> Quote(int ms)
    {
        await Task.Yield();
        return await Client.GetStringAsync($"{Program.Downstream}/hushpath?ms={ms}&key=hushkey");
    }
}

// Its pool has two connections.
static class Stock
{
    static readonly HttpClient Client =
        new(new SocketsHttpHandler { UseProxy = false, MaxConnectionsPerServer = 2 });

    public static async Task<string> Check(int ms) =>
        await Client.GetStringAsync($"{Program.Downstream}/stock?ms={ms}");
}

static class Legacy
{
    [MethodImpl(MethodImplOptions.NoInlining)]
    public static int Fetch(int ms) => Load(ms).Result + 1;

    static async Task<int> Load(int ms)
    {
        await Task.Delay(ms);
        return ms;
    }
}

#if WITH_DATABASE
static class Reports
{
    static readonly NpgsqlDataSource Source = NpgsqlDataSource.Create(Program.Database);

    public static async Task Monthly(int ms)
    {
        await using var connection = await Source.OpenConnectionAsync();
        await using var command = new NpgsqlCommand(
            "SELECT pg_sleep(@seconds), 'hushliteral', 4111111111111111, @card /* hushnote */", connection);
        command.Parameters.AddWithValue("seconds", ms / 1000.0);
        command.Parameters.AddWithValue("card", "hushparameter");
        await command.ExecuteNonQueryAsync();
    }

    public static async Task Daily()
    {
        await using var connection = await Source.OpenConnectionAsync();
        await using var command = new NpgsqlCommand("SELECT now()", connection);
        await command.ExecuteNonQueryAsync();
    }
}

// Entity Framework, over a pool of two connections.
class Ledger : DbContext
{
    protected override void OnConfiguring(DbContextOptionsBuilder options) =>
        options.UseNpgsql(Program.Database + ";Maximum Pool Size=2");

    public static async Task Balance(int ms)
    {
        await using var ledger = new Ledger();
        await ledger.Database.ExecuteSqlAsync($"SELECT pg_sleep({ms / 1000.0}), {"hushaccount"}, 'hushentry'");
    }
}
#endif
