; What the CPU's and CUDA's FFI handlers share. Each adds `execute`, and ffi.py adds the slots, version and traits.
; Structs follow XLA's c_api.h, against which ffi.py checks them.

%List = type { i64, ptr, i64, ptr, ptr }                ; size, extension, count, types, items
%Attributes = type { i64, ptr, i64, ptr, ptr, ptr }     ; size, extension, count, types, names, items
%Frame = type { i64, ptr, ptr, ptr, i32, %List, %List, %Attributes }  ; size, extension, api, context, stage, ...
%Buffer = type { i64, ptr, i32, ptr, i64, ptr }         ; size, extension, type, data, rank, dimensions
%Api = type { i64, ptr, [3 x i64], ptr, [13 x ptr] }    ; size, extension, version, internal, functions
%Request = type { i64, ptr, ptr, ptr, ptr }             ; size, extension, then each function's arguments

%Slot = type { i64, i64, ptr, i64, i64 }                ; key, calls in flight, function, lanes, scratch bytes

@load_kernel = global ptr null                          ; i32 (key, code, length, message), in Python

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

; The codes are Abseil's: 8 is "resource exhausted" and 13 "internal". XLA copies the message.
define internal ptr @error(ptr %frame, ptr %message, i64 %code) {
  %argument = inttoptr i64 %code to ptr
  %error = call ptr @ask(ptr %frame, i64 0, ptr %message, ptr %argument, ptr null)
  ret ptr %error
}

; Counts through the arguments, and then the results.
define internal ptr @buffer(ptr %frame, i64 %position) {
  %fields = load %Frame, ptr %frame
  %count = extractvalue %Frame %fields, 5, 2
  %arguments = extractvalue %Frame %fields, 5, 4
  %results = extractvalue %Frame %fields, 6, 4
  %is_argument = icmp slt i64 %position, %count
  %beyond = sub i64 %position, %count
  %items = select i1 %is_argument, ptr %arguments, ptr %results
  %index = select i1 %is_argument, i64 %position, i64 %beyond
  %buffer.p = getelementptr ptr, ptr %items, i64 %index
  %buffer = load ptr, ptr %buffer.p
  ret ptr %buffer
}

define internal ptr @dimensions(ptr %buffer) {
  %dimensions.p = getelementptr %Buffer, ptr %buffer, i64 0, i32 5
  %dimensions = load ptr, ptr %dimensions.p
  ret ptr %dimensions
}

; XLA sorts the attributes by name.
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

; Marks the kernel as in use, and then checks that it was not retired meanwhile.
define internal ptr @acquire(i64 %key) {
entry:
  br label %look
look:
  %i = phi i64 [ 0, %entry ], [ %next, %continue ]
  %slot = getelementptr %Slot, ptr @slots, i64 %i
  %found = load atomic i64, ptr %slot seq_cst, align 8
  %match = icmp eq i64 %found, %key
  br i1 %match, label %claim, label %continue
claim:
  %calls.p = getelementptr %Slot, ptr %slot, i64 0, i32 1
  atomicrmw add ptr %calls.p, i64 1 seq_cst
  %again = load atomic i64, ptr %slot seq_cst, align 8
  %kept = icmp eq i64 %again, %key
  br i1 %kept, label %held, label %lost
held:
  ret ptr %slot
lost:
  atomicrmw sub ptr %calls.p, i64 1 seq_cst
  br label %continue
continue:
  %next = add i64 %i, 1
  %count = load i64, ptr @slot_count
  %more = icmp ult i64 %next, %count
  br i1 %more, label %look, label %missing
missing:
  ret ptr null
}

; Gives a slot a key, or 0 to retire it, and returns its calls in flight.
define i64 @publish(ptr %slot, i64 %key) {
  store atomic i64 %key, ptr %slot seq_cst, align 8
  %calls.p = getelementptr %Slot, ptr %slot, i64 0, i32 1
  %calls = load atomic i64, ptr %calls.p seq_cst, align 8
  ret i64 %calls
}

define internal void @release(ptr %slot) {
  %calls.p = getelementptr %Slot, ptr %slot, i64 0, i32 1
  atomicrmw sub ptr %calls.p, i64 1 seq_cst
  ret void
}

; Acquires a kernel, loading it from the first attribute if need be. Null if that fails, and `message` says why.
define internal ptr @find(ptr %frame, i64 %key, ptr %message) {
entry:
  br label %look
look:
  %slot = call ptr @acquire(i64 %key)
  %missing = icmp eq ptr %slot, null
  br i1 %missing, label %fetch, label %end
fetch:
  %span.p = call ptr @attribute(ptr %frame, i64 0)
  %span = load { ptr, i64 }, ptr %span.p
  %code = extractvalue { ptr, i64 } %span, 0
  %length = extractvalue { ptr, i64 } %span, 1
  %load = load ptr, ptr @load_kernel
  %status = call i32 %load(i64 %key, ptr %code, i64 %length, ptr %message)
  %loaded = icmp eq i32 %status, 1
  br i1 %loaded, label %look, label %end
end:
  ret ptr %slot
}

define ptr @handler(ptr %frame) {
entry:
  %message = alloca [1024 x i8]
  store i8 0, ptr %message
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
  %minor = load i32, ptr @minor_version
  %version = insertvalue { i64, ptr, i32, i32, i32 } { i64 24, ptr null, i32 0, i32 0, i32 0 }, i32 %minor, 3
  %traits = load i32, ptr @traits
  %described = insertvalue { i64, ptr, i32, i32, i32 } %version, i32 %traits, 4
  store { i64, ptr, i32, i32, i32 } %described, ptr %version.p
  ret ptr null
start:
  %error = call ptr @execute(ptr %frame, ptr %message)
  ret ptr %error
}
