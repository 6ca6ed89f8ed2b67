/*
 * tracepoints.h: the events of CoreCLR's provider that Mono can fill, with their names and fields.
 *
 * TraceEvent takes a payload as it lies, so order and widths are those of ClrEtwAll.man. LTTng
 * reads this file several times over.
 */
#undef LTTNG_UST_TRACEPOINT_PROVIDER
#define LTTNG_UST_TRACEPOINT_PROVIDER DotNETRuntime
#undef LTTNG_UST_TRACEPOINT_INCLUDE
#define LTTNG_UST_TRACEPOINT_INCLUDE "tracepoints.h"

#if !defined(TRACEPOINTS_H) || defined(LTTNG_UST_TRACEPOINT_HEADER_MULTI_READ)
#ifndef TRACEPOINTS_H
#define TRACEPOINTS_H

#include <lttng/tracepoint.h>

struct method_facts {
	const void *id, *module, *start;
	uint32_t size, token, flags; /* the size of the IL, or of the code at ->start */
	const char *type, *name, *signature;
};

#define EVENT(name, arguments, fields) \
	LTTNG_UST_TRACEPOINT_EVENT(DotNETRuntime, name, LTTNG_UST_TP_ARGS arguments, \
				   LTTNG_UST_TP_FIELDS(fields))
#define U8(name, value) lttng_ust_field_integer(uint8_t, name, value)
#define U16(name, value) lttng_ust_field_integer(uint16_t, name, value)
#define U32(name, value) lttng_ust_field_integer(uint32_t, name, value)
#define U64(name, value) lttng_ust_field_integer(uint64_t, name, value)
#define ID(name, pointer) U64(name, (uintptr_t)(pointer))
#define TEXT(name, value) lttng_ust_field_string(name, value)
#define NO_GUID(name) lttng_ust_field_array(uint8_t, name, (const uint8_t[16]){ 0 }, 16)
#define INSTANCE U16(ClrInstanceID, 0)

/* clang-format off */
#define METHOD_NAMES(m) \
	TEXT(MethodNamespace, m->type) TEXT(MethodName, m->name) TEXT(MethodSignature, m->signature)
#define MODULE_EVENT(name) \
	EVENT(name, (const void *, id, const void *, assembly, uint32_t, flags, const char *, path), \
	      ID(ModuleID, id) ID(AssemblyID, assembly) U32(ModuleFlags, flags) U32(Reserved1, 0) \
	      TEXT(ModuleILPath, path) TEXT(ModuleNativePath, "") INSTANCE \
	      NO_GUID(ManagedPdbSignature) U32(ManagedPdbAge, 0) TEXT(ManagedPdbBuildPath, "") \
	      NO_GUID(NativePdbSignature) U32(NativePdbAge, 0) TEXT(NativePdbBuildPath, ""))
#define ASSEMBLY_EVENT(name) \
	EVENT(name, (const void *, id, const void *, domain, uint32_t, flags, const char *, text), \
	      ID(AssemblyID, id) ID(AppDomainID, domain) U64(BindingID, 0) \
	      U32(AssemblyFlags, flags) TEXT(FullyQualifiedAssemblyName, text) INSTANCE)
#endif

EVENT(GCSuspendEEBegin_V1, (uint32_t, reason, uint32_t, count),
      U32(Reason, reason) U32(Count, count) INSTANCE)
EVENT(GCSuspendEEEnd_V1, (void), INSTANCE)
EVENT(GCStart_V2, (uint32_t, count, uint32_t, depth, uint32_t, type),
      U32(Count, count) U32(Depth, depth) U32(Reason, 0) U32(Type, type) INSTANCE
      U64(ClientSequenceNumber, 0))
EVENT(GCEnd_V1, (uint32_t, count, uint32_t, depth), U32(Count, count) U32(Depth, depth) INSTANCE)
EVENT(GCRestartEEBegin_V1, (void), INSTANCE)
EVENT(GCRestartEEEnd_V1, (void), INSTANCE)
EVENT(GCFinalizersBegin_V1, (void), INSTANCE)
EVENT(GCFinalizersEnd_V1, (uint32_t, count), U32(Count, count) INSTANCE)
EVENT(GCAllocationTick_V3,
      (uint64_t, amount, uint32_t, kind, const void *, type, const char *, name,
       const void *, object),
      U32(AllocationAmount, amount) U32(AllocationKind, kind) INSTANCE
      U64(AllocationAmount64, amount) ID(TypeID, type) TEXT(TypeName, name) U32(HeapIndex, 0)
      ID(Address, object))

EVENT(ThreadCreated, (uintptr_t, id, const void *, domain, uint32_t, tid),
      U64(ManagedThreadID, id) ID(AppDomainID, domain) U32(Flags, 0) U32(ManagedThreadIndex, 0)
      U32(OSThreadID, tid) INSTANCE)
EVENT(ThreadTerminated, (uintptr_t, id, const void *, domain),
      U64(ManagedThreadID, id) ID(AppDomainID, domain) INSTANCE)

EVENT(ExceptionThrown_V1,
      (const char *, type, const char *, message, uint32_t, result, uint16_t, flags),
      TEXT(ExceptionType, type) TEXT(ExceptionMessage, message) U64(ExceptionEIP, 0)
      U32(ExceptionHRESULT, result) U16(ExceptionFlags, flags) INSTANCE)

EVENT(MethodJittingStarted_V1, (const struct method_facts *, m),
      ID(MethodID, m->id) ID(ModuleID, m->module) U32(MethodToken, m->token)
      U32(MethodILSize, m->size) METHOD_NAMES(m) INSTANCE)
EVENT(MethodLoadVerbose_V1, (const struct method_facts *, m),
      ID(MethodID, m->id) ID(ModuleID, m->module) ID(MethodStartAddress, m->start)
      U32(MethodSize, m->size) U32(MethodToken, m->token) U32(MethodFlags, m->flags)
      METHOD_NAMES(m) INSTANCE)

MODULE_EVENT(ModuleLoad_V2)
MODULE_EVENT(ModuleUnload_V2)
ASSEMBLY_EVENT(AssemblyLoad_V1)
ASSEMBLY_EVENT(AssemblyUnload_V1)

EVENT(ContentionStart_V2, (const void *, object),
      U8(ContentionFlags, 0) INSTANCE ID(LockID, object) ID(AssociatedObjectID, object)
      U64(LockOwnerThreadID, 0))
EVENT(ContentionStop_V1, (double, duration_ns),
      U8(ContentionFlags, 0) INSTANCE lttng_ust_field_float(double, DurationNs, duration_ns))
/* clang-format on */

#endif

#include <lttng/tracepoint-event.h>
