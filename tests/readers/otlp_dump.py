"""Read an OTLP export request on standard input with opentelemetry-proto, and print it as JSON.

It fails on what the comments of profiles.proto forbid or advise against.
"""

import json
import sys

from opentelemetry.proto.collector.profiles.v1development import profiles_service_pb2 as service

data = sys.stdin.buffer.read()
request = service.ExportProfilesServiceRequest.FromString(data)
size = request.ByteSize()
request.DiscardUnknownFields()
assert request.ByteSize() == size, "a field is unknown, or of the wrong type"
tables = request.dictionary
strings = tables.string_table
assert strings[0] == "" and len(set(strings)) == len(strings)
for name in "mapping", "location", "function", "link", "attribute", "stack":
    items = [item.SerializeToString() for item in getattr(tables, f"{name}_table")]
    assert items[0] == b"" and len(set(items)) == len(items), name


def value(any_value):
    return getattr(any_value, any_value.WhichOneof("value"))


def attributes(item):
    pairs = [tables.attribute_table[i] for i in item.attribute_indices]
    found = {strings[pair.key_strindex]: value(pair.value) for pair in pairs}
    assert len(found) == len(pairs)
    return found


def frame(index):
    location = tables.location_table[index]
    mapping = tables.mapping_table[location.mapping_index]
    (line,) = location.lines
    function = tables.function_table[line.function_index]
    assert mapping.memory_start <= location.address <= mapping.memory_limit
    return {
        "name": strings[function.name_strindex],
        "file": strings[function.filename_strindex],
        "line": line.line,
        "module": strings[mapping.filename_strindex],
        "offset": location.address - mapping.memory_start + mapping.file_offset,
        **attributes(mapping),
        **attributes(location),
    }


def describe(profile):
    assert len(profile.profile_id) == 16 and any(profile.profile_id)
    kind = profile.sample_type
    return {
        "type": [strings[kind.type_strindex], strings[kind.unit_strindex]],
        "id": profile.profile_id.hex(),
        "time": profile.time_unix_nano,
        "duration": profile.duration_nano,
        **attributes(profile),
        "samples": [
            {
                "frames": [frame(i) for i in tables.stack_table[s.stack_index].location_indices],
                "value": sum(s.values),
                **attributes(s),
            }
            for s in profile.samples
        ],
    }


(resource,) = request.resource_profiles
(scope,) = resource.scope_profiles
json.dump(
    {
        "resource": {pair.key: value(pair.value) for pair in resource.resource.attributes},
        "scope": scope.scope.name,
        "profiles": [describe(profile) for profile in scope.profiles],
    },
    sys.stdout,
)
