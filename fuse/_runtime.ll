; The one FFI handler: it finds a kernel by its hash and runs it over all worlds on XLA's thread pool.
; Structs follow XLA's c_api.h, FFI version 0.3; later versions have only added fields after these.

%List = type { i64, ptr, i64, ptr, ptr }                ; size, extension, count, types, items
%Attributes = type { i64, ptr, i64, ptr, ptr, ptr }     ; size, extension, count, types, names, items
%Frame = type { i64, ptr, ptr, ptr, i32, %List, %List, %Attributes }  ; size, extension, api, context, stage, ...
%Buffer = type { i64, ptr, i32, ptr, i64, ptr }         ; size, extension, type, data, rank, dimensions
%Api = type { i64, ptr, [3 x i64], ptr, [13 x ptr] }    ; size, extension, version, internal, functions
%Request = type { i64, ptr, ptr, ptr, ptr }             ; size, extension, then each function's arguments

%Slot = type { i64, i64, ptr, i64, i64 }                ; hash, calls in flight, group function, lanes, scratch bytes
%Job = type { i64, i64, i64, i64, i64, ptr, ptr }       ; next group, finished, users, groups, worlds, frame, slot

@slots = global [64 x %Slot] zeroinitializer
@load_kernel = global ptr null                          ; i32 (hash, object, length), in Python
@no_kernel = private constant [39 x i8] c"jointwise could not load a step kernel\00"
@no_memory = private constant [46 x i8] c"jointwise ran out of memory for a step kernel\00"

declare ptr @malloc(i64)
declare void @free(ptr)
declare i32 @sched_yield()

; Calls the function with this number in XLA_FFI_Api, and returns its error or null.
define internal ptr @ask(ptr %frame, i64 %number, ptr %first, ptr %second, ptr %third) {
  %request = alloca %Request
  %r0 = insertvalue %Request { i64 40, ptr null, ptr null, ptr null, ptr null }, ptr %first, 2
  %r1 = insertvalue %Request %r0, ptr %second, 3
  %r2 = insertvalue %Request %r1, ptr %third, 4
  store %Request %r2, ptr %request
  %api.p = getelementptr %Frame, ptr %frame, i64 0, i32 2
  %api = load ptr, ptr %api.p
  %function.p = getelementptr %Api, ptr %api, i64 0, i32 4, i64 %number
  %function = load ptr, ptr %function.p
  %error = call ptr %function(ptr %request)
  ret ptr %error
}

; Asks the thread pool (11: schedule, 12: size). There may be no pool, which is no error for us.
define internal i1 @ask_pool(ptr %frame, i64 %number, ptr %first, ptr %second) {
  %context.p = getelementptr %Frame, ptr %frame, i64 0, i32 3
  %context = load ptr, ptr %context.p
  %error = call ptr @ask(ptr %frame, i64 %number, ptr %context, ptr %first, ptr %second)
  %granted = icmp eq ptr %error, null
  br i1 %granted, label %end, label %discard
discard:
  call ptr @ask(ptr %frame, i64 2, ptr %error, ptr null, ptr null)
  br label %end
end:
  ret i1 %granted
}

; Marks the kernel as in use, and then checks that it was not retired meanwhile.
define internal ptr @acquire(i64 %hash) {
entry:
  br label %look
look:
  %i = phi i64 [ 0, %entry ], [ %next, %continue ]
  %slot = getelementptr %Slot, ptr @slots, i64 %i
  %found = load atomic i64, ptr %slot seq_cst, align 8
  %match = icmp eq i64 %found, %hash
  br i1 %match, label %claim, label %continue
claim:
  %calls.p = getelementptr %Slot, ptr %slot, i64 0, i32 1
  atomicrmw add ptr %calls.p, i64 1 seq_cst
  %again = load atomic i64, ptr %slot seq_cst, align 8
  %kept = icmp eq i64 %again, %hash
  br i1 %kept, label %held, label %lost
held:
  ret ptr %slot
lost:
  atomicrmw sub ptr %calls.p, i64 1 seq_cst
  br label %continue
continue:
  %next = add i64 %i, 1
  %more = icmp ult i64 %next, 64
  br i1 %more, label %look, label %missing
missing:
  ret ptr null
}

; Gives a slot a hash, or 0 to retire it, and returns its calls in flight.
define i64 @publish(ptr %slot, i64 %hash) {
  store atomic i64 %hash, ptr %slot seq_cst, align 8
  %calls.p = getelementptr %Slot, ptr %slot, i64 0, i32 1
  %calls = load atomic i64, ptr %calls.p seq_cst, align 8
  ret i64 %calls
}

; Runs groups of worlds until none is left. A thread without scratch takes none.
define internal void @drain(ptr %job, ptr %memory) {
entry:
  %fields = load %Job, ptr %job
  %groups = extractvalue %Job %fields, 3
  %worlds = extractvalue %Job %fields, 4
  %frame = extractvalue %Job %fields, 5
  %slot = extractvalue %Job %fields, 6
  %finished.p = getelementptr %Job, ptr %job, i64 0, i32 1
  %function.p = getelementptr %Slot, ptr %slot, i64 0, i32 2
  %lanes.p = getelementptr %Slot, ptr %slot, i64 0, i32 3
  %padded = getelementptr i8, ptr %memory, i64 63
  %scratch = call ptr @llvm.ptrmask.p0.i64(ptr %padded, i64 -64)
  %mode = call i64 @flush_denormals()
  br label %take
take:
  %group = atomicrmw add ptr %job, i64 1 seq_cst
  %more = icmp slt i64 %group, %groups
  br i1 %more, label %run, label %end
run:
  %function = load ptr, ptr %function.p
  %lanes = load i64, ptr %lanes.p
  %first = mul i64 %group, %lanes
  call void %function(ptr %scratch, ptr %frame, i64 %first, i64 %worlds)
  atomicrmw add ptr %finished.p, i64 1 seq_cst
  br label %take
end:
  call void @set_float_mode(i64 %mode)
  call void @free(ptr %memory)
  ret void
}

; The last user frees the job, so a task that starts after the call has returned finds nothing to do, safely.
define internal void @leave(ptr %job) {
  %users.p = getelementptr %Job, ptr %job, i64 0, i32 2
  %users = atomicrmw sub ptr %users.p, i64 1 seq_cst
  %last = icmp eq i64 %users, 1
  %garbage = select i1 %last, ptr %job, ptr null
  call void @free(ptr %garbage)
  ret void
}

; The scratch size follows the job, since the slot may hold another kernel by the time a late task starts.
define internal void @task(ptr %job) {
  %bytes.p = getelementptr %Job, ptr %job, i64 1
  %bytes = load i64, ptr %bytes.p
  %memory = call ptr @malloc(i64 %bytes)
  %refused = icmp eq ptr %memory, null
  br i1 %refused, label %end, label %work
work:
  call void @drain(ptr %job, ptr %memory)
  br label %end
end:
  call void @leave(ptr %job)
  ret void
}

; The calling thread works too, so a busy pool cannot deadlock.
define internal i1 @launch(ptr %frame, ptr %slot, i64 %most_threads) {
entry:
  %pool.p = alloca i64
  %arguments.p = getelementptr %Frame, ptr %frame, i64 0, i32 5, i32 4
  %arguments = load ptr, ptr %arguments.p
  %argument = load ptr, ptr %arguments
  %dimensions.p = getelementptr %Buffer, ptr %argument, i64 0, i32 5
  %dimensions = load ptr, ptr %dimensions.p
  %worlds = load i64, ptr %dimensions
  %kernel = load %Slot, ptr %slot
  %lanes = extractvalue %Slot %kernel, 3
  %scratch_bytes = extractvalue %Slot %kernel, 4
  %bytes = add i64 %scratch_bytes, 64
  %last = sub i64 %worlds, 1
  %last_group = udiv i64 %last, %lanes
  %groups = add i64 %last_group, 1
  store i64 1, ptr %pool.p
  call i1 @ask_pool(ptr %frame, i64 12, ptr %pool.p, ptr null)
  %pool = load i64, ptr %pool.p
  %allowed = call i64 @llvm.smin.i64(i64 %pool, i64 %most_threads)
  %threads = call i64 @llvm.smin.i64(i64 %allowed, i64 %groups)
  %job = call ptr @malloc(i64 64)
  %memory = call ptr @malloc(i64 %bytes)
  %no_job = icmp eq ptr %job, null
  %no_scratch = icmp eq ptr %memory, null
  %refused = or i1 %no_job, %no_scratch
  br i1 %refused, label %fail, label %fill
fail:
  call void @free(ptr %job)
  call void @free(ptr %memory)
  ret i1 false
fill:
  %j0 = insertvalue %Job { i64 0, i64 0, i64 1, i64 0, i64 0, ptr null, ptr null }, i64 %groups, 3
  %j1 = insertvalue %Job %j0, i64 %worlds, 4
  %j2 = insertvalue %Job %j1, ptr %frame, 5
  %j3 = insertvalue %Job %j2, ptr %slot, 6
  store %Job %j3, ptr %job
  %bytes.p = getelementptr %Job, ptr %job, i64 1
  store i64 %bytes, ptr %bytes.p
  %finished.p = getelementptr %Job, ptr %job, i64 0, i32 1
  %users.p = getelementptr %Job, ptr %job, i64 0, i32 2
  br label %recruit
recruit:
  %working = phi i64 [ 1, %fill ], [ %one_more, %schedule ]
  %wanted = icmp slt i64 %working, %threads
  br i1 %wanted, label %schedule, label %work
schedule:
  %one_more = add i64 %working, 1
  atomicrmw add ptr %users.p, i64 1 seq_cst
  %scheduled = call i1 @ask_pool(ptr %frame, i64 11, ptr @task, ptr %job)
  br i1 %scheduled, label %recruit, label %alone
alone:
  call void @leave(ptr %job)
  br label %work
work:
  call void @drain(ptr %job, ptr %memory)
  br label %wait
wait:
  %finished = load atomic i64, ptr %finished.p seq_cst, align 8
  %all = icmp eq i64 %finished, %groups
  br i1 %all, label %end, label %pause
pause:
  call i32 @sched_yield()
  br label %wait
end:
  call void @leave(ptr %job)
  ret i1 true
}

define internal ptr @attribute(ptr %frame, i64 %position) {
  %items.p = getelementptr %Frame, ptr %frame, i64 0, i32 7, i32 5
  %items = load ptr, ptr %items.p
  %item.p = getelementptr ptr, ptr %items, i64 %position
  %item = load ptr, ptr %item.p
  ret ptr %item
}

define internal i64 @integer_attribute(ptr %frame, i64 %position) {
  %scalar = call ptr @attribute(ptr %frame, i64 %position)
  %value.pp = getelementptr ptr, ptr %scalar, i64 1
  %value.p = load ptr, ptr %value.pp
  %value = load i64, ptr %value.p
  ret i64 %value
}

; XLA sorts the attributes by name: hash, object, threads.
define ptr @handler(ptr %frame) {
entry:
  %extension.p = getelementptr %Frame, ptr %frame, i64 0, i32 1
  %extension = load ptr, ptr %extension.p
  %extended = icmp ne ptr %extension, null
  br i1 %extended, label %inspect, label %start
inspect:
  %kind.p = getelementptr i8, ptr %extension, i64 8
  %kind = load i32, ptr %kind.p
  %query = icmp eq i32 %kind, 1
  br i1 %query, label %describe, label %start
describe:
  %metadata.p = getelementptr i8, ptr %extension, i64 24
  %metadata = load ptr, ptr %metadata.p
  %version.p = getelementptr i8, ptr %metadata, i64 8
  store { i64, ptr, i32, i32, i32 } { i64 24, ptr null, i32 0, i32 3, i32 0 }, ptr %version.p
  ret ptr null
start:
  %hash = call i64 @integer_attribute(ptr %frame, i64 0)
  %threads = call i64 @integer_attribute(ptr %frame, i64 2)
  br label %find
find:
  %slot = call ptr @acquire(i64 %hash)
  %missing = icmp eq ptr %slot, null
  br i1 %missing, label %reload, label %run
reload:
  %span.p = call ptr @attribute(ptr %frame, i64 1)
  %span = load { ptr, i64 }, ptr %span.p
  %object = extractvalue { ptr, i64 } %span, 0
  %length = extractvalue { ptr, i64 } %span, 1
  %load = load ptr, ptr @load_kernel
  %status = call i32 %load(i64 %hash, ptr %object, i64 %length)
  %loaded = icmp eq i32 %status, 1
  br i1 %loaded, label %find, label %fail
run:
  %done = call i1 @launch(ptr %frame, ptr %slot, i64 %threads)
  %calls.p = getelementptr %Slot, ptr %slot, i64 0, i32 1
  atomicrmw sub ptr %calls.p, i64 1 seq_cst
  br i1 %done, label %end, label %fail
end:
  ret ptr null
fail:
  %message = phi ptr [ @no_kernel, %reload ], [ @no_memory, %run ]
  %error = call ptr @ask(ptr %frame, i64 0, ptr %message, ptr inttoptr (i64 8 to ptr), ptr null)
  ret ptr %error
}
