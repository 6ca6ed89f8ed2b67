// Print what System.Reflection.Metadata reads in a portable PDB: its id, and then for each
// sequence point "ROW OFFSET LINE FILE". The line of a hidden one is 0.
using System;
using System.IO;
using System.Reflection.Metadata;
using System.Reflection.Metadata.Ecma335;

using var provider = MetadataReaderProvider.FromPortablePdbStream(File.OpenRead(args[0]));
var reader = provider.GetMetadataReader();
Console.WriteLine(new BlobContentId(reader.DebugMetadataHeader.Id).Guid.ToString("N"));
foreach (var handle in reader.MethodDebugInformation)
{
    foreach (var point in reader.GetMethodDebugInformation(handle).GetSequencePoints())
    {
        int row = MetadataTokens.GetRowNumber(handle), line = point.IsHidden ? 0 : point.StartLine;
        string file = reader.GetString(reader.GetDocument(point.Document).Name);
        Console.WriteLine($"{row} {point.Offset} {line} {file}");
    }
}
