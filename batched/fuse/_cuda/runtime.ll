; Launches a kernel on XLA's stream, through the CUDA driver's API. It follows ffi.ll.

; Python fills these in from the driver library, or leaves them null if there is none.
@cuStreamGetCtx = global ptr null
@cuCtxGetCurrent = global ptr null
@cuStreamIsCapturing = global ptr null
@cuCtxPushCurrent_v2 = global ptr null
@cuCtxPopCurrent_v2 = global ptr null
@cuLaunchKernel = global ptr null
@report_failure = global ptr null                       ; void (name, result, message), in Python

@captured = global i8 0                                 ; Some launch has gone into a CUDA graph.

@capture_name = private constant [20 x i8] c"cuStreamIsCapturing\00"
@get_name = private constant [15 x i8] c"cuStreamGetCtx\00"
@current_name = private constant [16 x i8] c"cuCtxGetCurrent\00"
@push_name = private constant [17 x i8] c"cuCtxPushCurrent\00"
@pop_name = private constant [16 x i8] c"cuCtxPopCurrent\00"
@launch_name = private constant [15 x i8] c"cuLaunchKernel\00"

define internal i1 @succeeded(ptr %name, i32 %result, ptr %message) {
  %fine = icmp eq i32 %result, 0
  br i1 %fine, label %end, label %report
report:
  %report_failure = load ptr, ptr @report_failure
  call void %report_failure(ptr %name, i32 %result, ptr %message)
  br label %end
end:
  ret i1 %fine
}

; The kernel takes every argument's and result's address, then the worlds and a warp's words of scratch. The scratch is
; the last result, with a row for each warp of each block. The driver copies what the parameters point to before it returns.
define internal i1 @launch(ptr %frame, ptr %slot, ptr %stream, ptr %message) {
entry:
  %fields = load %Frame, ptr %frame
  %arguments = extractvalue %Frame %fields, 5, 2
  %results = extractvalue %Frame %fields, 6, 2
  %buffers = add i64 %arguments, %results
  %count = add i64 %buffers, 2
  %parameters = alloca ptr, i64 %count
  br label %list
list:
  %i = phi i64 [ 0, %entry ], [ %next, %list ]
  %buffer = call ptr @buffer(ptr %frame, i64 %i)
  %data.p = getelementptr %Buffer, ptr %buffer, i64 0, i32 3
  %parameter.p = getelementptr ptr, ptr %parameters, i64 %i
  store ptr %data.p, ptr %parameter.p
  %next = add i64 %i, 1
  %more = icmp slt i64 %next, %buffers
  br i1 %more, label %list, label %run
run:
  %first = call ptr @buffer(ptr %frame, i64 0)
  %worlds.p = call ptr @dimensions(ptr %first)
  %blocks.p = call ptr @dimensions(ptr %buffer)
  %warps.p = getelementptr i64, ptr %blocks.p, i64 1
  %words.p = getelementptr i64, ptr %blocks.p, i64 2
  %worlds.pp = getelementptr ptr, ptr %parameter.p, i64 1
  %words.pp = getelementptr ptr, ptr %parameter.p, i64 2
  store ptr %worlds.p, ptr %worlds.pp
  store ptr %words.p, ptr %words.pp
  %blocks = load i32, ptr %blocks.p
  %warps = load i32, ptr %warps.p
  %function.p = getelementptr %Slot, ptr %slot, i64 0, i32 2
  %function = load ptr, ptr %function.p
  %launch = load ptr, ptr @cuLaunchKernel
  %result = call i32 %launch(ptr %function, i32 %blocks, i32 1, i32 1, i32 32, i32 %warps, i32 1, i32 0,
                             ptr %stream, ptr %parameters, ptr null)
  %launched = call i1 @succeeded(ptr @launch_name, i32 %result, ptr %message)
  ret i1 %launched
}

; The attributes are code and hash. A module belongs to one context, so each device has its own key.
define internal ptr @execute(ptr %frame, ptr %message) {
entry:
  %context.p = alloca ptr
  %capture.p = alloca i32
  %request = alloca %Request
  %fields = load %Frame, ptr %frame
  %api = extractvalue %Frame %fields, 2
  %call = extractvalue %Frame %fields, 3
  %filled = insertvalue %Request { i64 32, ptr null, ptr null, ptr null, ptr null }, ptr %call, 2
  store %Request %filled, ptr %request
  %get_stream.p = getelementptr %Api, ptr %api, i64 0, i32 4, i64 4
  %get_stream = load ptr, ptr %get_stream.p
  %refusal = call ptr %get_stream(ptr %request)
  %refused = icmp ne ptr %refusal, null
  br i1 %refused, label %pass_on, label %check_driver
pass_on:
  ret ptr %refusal
check_driver:
  %stream.p = getelementptr %Request, ptr %request, i64 0, i32 3
  %stream = load ptr, ptr %stream.p
  %is_capturing = load ptr, ptr @cuStreamIsCapturing
  %no_driver = icmp eq ptr %is_capturing, null
  br i1 %no_driver, label %report_driver, label %ask_capture
report_driver:
  call i1 @succeeded(ptr @capture_name, i32 -1, ptr %message)
  br label %fail
ask_capture:
  %asked = call i32 %is_capturing(ptr %stream, ptr %capture.p)
  %answered = call i1 @succeeded(ptr @capture_name, i32 %asked, ptr %message)
  br i1 %answered, label %note_capture, label %fail
note_capture:
  %capture = load i32, ptr %capture.p
  %capturing = icmp ne i32 %capture, 0
  br i1 %capturing, label %ask_thread, label %ask_stream
ask_thread:                     ; A capturing stream may not be asked for its context. XLA has made that the current one.
  store atomic i8 1, ptr @captured seq_cst, align 1
  %get_current = load ptr, ptr @cuCtxGetCurrent
  %of_thread = call i32 %get_current(ptr %context.p)
  %thread_has = call i1 @succeeded(ptr @current_name, i32 %of_thread, ptr %message)
  br i1 %thread_has, label %enter, label %fail
ask_stream:
  %get_context = load ptr, ptr @cuStreamGetCtx
  %of_stream = call i32 %get_context(ptr %stream, ptr %context.p)
  %stream_has = call i1 @succeeded(ptr @get_name, i32 %of_stream, ptr %message)
  br i1 %stream_has, label %enter, label %fail
enter:
  %context = load ptr, ptr %context.p
  %push = load ptr, ptr @cuCtxPushCurrent_v2
  %pushed = call i32 %push(ptr %context)
  %entered = call i1 @succeeded(ptr @push_name, i32 %pushed, ptr %message)
  br i1 %entered, label %look, label %fail
look:
  %hash = call i64 @integer_attribute(ptr %frame, i64 1)
  %number = ptrtoint ptr %context to i64
  %key = xor i64 %hash, %number
  %slot = call ptr @find(ptr %frame, i64 %key, ptr %message)
  %missing = icmp eq ptr %slot, null
  br i1 %missing, label %leave, label %run
run:
  %launched = call i1 @launch(ptr %frame, ptr %slot, ptr %stream, ptr %message)
  call void @release(ptr %slot)
  br label %leave
leave:
  %done = phi i1 [ false, %look ], [ %launched, %run ]
  %pop = load ptr, ptr @cuCtxPopCurrent_v2
  %popped = call i32 %pop(ptr %context.p)
  br i1 %done, label %check_leaving, label %fail
check_leaving:
  %left = call i1 @succeeded(ptr @pop_name, i32 %popped, ptr %message)
  br i1 %left, label %end, label %fail
end:
  ret ptr null
fail:
  %error = call ptr @error(ptr %frame, ptr %message, i64 13)
  ret ptr %error
}
