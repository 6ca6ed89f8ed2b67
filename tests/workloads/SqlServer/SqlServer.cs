// For each line of input, opens a connection with SqlClient and runs a command. Both may fail.
using System;
using Microsoft.Data.SqlClient;

Console.WriteLine("ready");
while (Console.ReadLine() != null)
{
    Shop.Users.Find(args[0]);
    Console.WriteLine("done");
}

namespace Shop
{
    static class Users
    {
        public static void Find(string server)
        {
            using var connection = new SqlConnection(
                $"Server={server};User Id=shop;Password=hushpass;Connect Timeout=1;ConnectRetryCount=0");
            using var command = new SqlCommand("SELECT Name FROM Users WHERE Token = N'hushtoken'", connection);
            try
            {
                connection.Open();
            }
            catch (Exception) { }
            try
            {
                command.ExecuteScalar();
            }
            catch (InvalidOperationException) { }
        }
    }
}
