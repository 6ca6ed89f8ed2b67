// Three incidents, each of which begins when its name is given as an argument or typed.
using System;
using System.Collections.Generic;
using System.Net;
using System.Net.Http;
using System.Net.Sockets;
using System.Threading;
using System.Threading.Tasks;

namespace Shop
{
    static class Incidents
    {
        static volatile bool leaks, hangs, isSlow;

        public static bool AnyHasBegun => leaks || hangs || isSlow;

        public static void Begin(string name)
        {
            if (name == "leak")
                leaks = true;
            else if (name == "hang")
                hangs = true;
            else if (name == "slow")
                isSlow = true;
            else
                Console.Error.WriteLine("Type leak, hang or slow.");
        }

        public static async Task AfterCheckoutAsync(Order order)
        {
            if (leaks)
                Receipts.Keep(order);
            if (hangs)
                Warehouse.Ship();
            if (isSlow)
                await Payments.ChargeAsync(order);
        }
    }

    sealed class Receipt
    {
        public Order Order;
        public byte[] Pdf;
    }

    // leak: a cache that forgets nothing. It stops at about 1 GB, in case the shop is left running.
    static class Receipts
    {
        static readonly List<Receipt> Recent = new List<Receipt>();

        public static void Keep(Order order)
        {
            var receipt = new Receipt { Order = order, Pdf = new byte[200_000] };
            Array.Fill(receipt.Pdf, (byte)'%');
            lock (Recent)
                if (Recent.Count < 5_000) Recent.Add(receipt);
        }
    }

    // hang: two threads take the same two locks in opposite order.
    static class Warehouse
    {
        static readonly object Orders = new object(), Shelves = new object();
        static int started, parcels;

        public static void Ship()
        {
            if (Interlocked.Exchange(ref started, 1) != 0)
                return;
            new Thread(Pack) { Name = "packer", IsBackground = true }.Start();
            new Thread(Restock) { Name = "stocker", IsBackground = true }.Start();
        }

        static void Pack()
        {
            while (true)
                lock (Orders)
                {
                    Thread.Sleep(50);
                    lock (Shelves)
                        parcels++;
                }
        }

        static void Restock()
        {
            while (true)
                lock (Shelves)
                {
                    Thread.Sleep(50);
                    lock (Orders)
                        parcels--;
                }
        }
    }

    // slow: the payment provider, which the shop itself plays on a loopback port, takes its time.
    static class Payments
    {
        static readonly HttpClient Client = new HttpClient(new SocketsHttpHandler { UseProxy = false });
        static readonly string Address = StartProvider();

        public static async Task ChargeAsync(Order order)
        {
            using var answer = await Client.PostAsync(Address, new StringContent(order.Email));
            answer.EnsureSuccessStatusCode();
        }

        static string StartProvider()
        {
            var free = new TcpListener(IPAddress.Loopback, 0);
            free.Start();
            string address = $"http://{free.LocalEndpoint}/";
            free.Stop();
            var provider = new HttpListener { Prefixes = { address } };
            provider.Start();
            Task.Run(async () =>
            {
                while (true)
                {
                    HttpListenerContext call = await provider.GetContextAsync();
                    _ = Task.Delay(800).ContinueWith(_ => call.Response.Close());
                }
            });
            return address;
        }
    }
}
