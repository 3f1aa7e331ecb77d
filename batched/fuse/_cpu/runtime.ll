; Runs a kernel over all worlds on XLA's thread pool. It follows ffi.ll and blocks.ll.

; next group, finished, users, groups, worlds, frame, slot, bytes for a thread, bytes of those for its tape, threads
%Job = type { i64, i64, i64, i64, i64, ptr, ptr, i64, i64, i64 }

@no_memory = private constant [46 x i8] c"jointwise ran out of memory for a step kernel\00"

declare i32 @sched_yield()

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

; Runs groups of worlds until none is left. A thread without scratch takes none. It takes a stretch of groups at a
; time, since each prefetches the next, and the stretches shrink so that all threads end together.
define internal void @drain(ptr %job, ptr %block) {
entry:
  %fields = load %Job, ptr %job
  %groups = extractvalue %Job %fields, 3
  %worlds = extractvalue %Job %fields, 4
  %frame = extractvalue %Job %fields, 5
  %slot = extractvalue %Job %fields, 6
  %finished.p = getelementptr %Job, ptr %job, i64 0, i32 1
  %function.p = getelementptr %Slot, ptr %slot, i64 0, i32 2
  %lanes.p = getelementptr %Slot, ptr %slot, i64 0, i32 3
  %bytes = extractvalue %Job %fields, 7
  %tape = extractvalue %Job %fields, 8
  %scratch_bytes = sub i64 %bytes, %tape
  %memory = call ptr @last_bytes(ptr %block, i64 %bytes)
  %after_tape = getelementptr i8, ptr %memory, i64 %tape
  %padded = getelementptr i8, ptr %after_tape, i64 63
  %scratch = call ptr @llvm.ptrmask.p0.i64(ptr %padded, i64 -64)
  %mode = call i64 @flush_denormals()
  %threads = extractvalue %Job %fields, 9
  %parts = mul i64 %threads, 4
  br label %take
take:
  %used = phi i1 [ false, %entry ], [ true, %run ]
  %taken = load atomic i64, ptr %job monotonic, align 8
  %left = sub i64 %groups, %taken
  %share = sdiv i64 %left, %parts
  %stretch = call i64 @llvm.smax.i64(i64 %share, i64 1)
  %start = atomicrmw add ptr %job, i64 %stretch seq_cst
  %beyond = add i64 %start, %stretch
  %stop = call i64 @llvm.smin.i64(i64 %beyond, i64 %groups)
  %more = icmp slt i64 %start, %groups
  br i1 %more, label %run, label %end
run:
  %group = phi i64 [ %start, %take ], [ %next, %run ]
  %again = phi i1 [ %used, %take ], [ true, %run ]
  %function = load ptr, ptr %function.p
  %lanes = load i64, ptr %lanes.p
  %first = mul i64 %group, %lanes
  call void %function(ptr %scratch, ptr %frame, i64 %first, i64 %worlds, i1 %again)
  atomicrmw add ptr %finished.p, i64 1 seq_cst
  %next = add i64 %group, 1
  %within = icmp slt i64 %next, %stop
  br i1 %within, label %run, label %take
end:
  call void @set_float_mode(i64 %mode)
  call void @give_back(ptr %block, i64 %scratch_bytes)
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

; The scratch size is in the job, since the slot may hold another kernel by the time a late task starts.
define internal void @task(ptr %job) {
  %bytes.p = getelementptr %Job, ptr %job, i64 0, i32 7
  %bytes = load i64, ptr %bytes.p
  %block = call ptr @borrow(i64 %bytes)
  %refused = icmp eq ptr %block, null
  br i1 %refused, label %end, label %work
work:
  call void @drain(ptr %job, ptr %block)
  br label %end
end:
  call void @leave(ptr %job)
  ret void
}

; The calling thread works too, so a busy pool cannot deadlock.
define internal i1 @launch(ptr %frame, ptr %slot, i64 %tape, i64 %most_threads) {
entry:
  %pool.p = alloca i64
  %argument = call ptr @buffer(ptr %frame, i64 0)
  %dimensions = call ptr @dimensions(ptr %argument)
  %worlds = load i64, ptr %dimensions
  %kernel = load %Slot, ptr %slot
  %lanes = extractvalue %Slot %kernel, 3
  %scratch_bytes = extractvalue %Slot %kernel, 4
  %aligned_bytes = add i64 %scratch_bytes, 64
  %bytes = add i64 %aligned_bytes, %tape
  %last = sub i64 %worlds, 1
  %last_group = udiv i64 %last, %lanes
  %groups = add i64 %last_group, 1
  store i64 1, ptr %pool.p
  call i1 @ask_pool(ptr %frame, i64 12, ptr %pool.p, ptr null)
  %pool = load i64, ptr %pool.p
  %allowed = call i64 @llvm.smin.i64(i64 %pool, i64 %most_threads)
  %threads = call i64 @llvm.smin.i64(i64 %allowed, i64 %groups)
  %job = call ptr @malloc(i64 80)
  %block = call ptr @borrow(i64 %bytes)
  %no_job = icmp eq ptr %job, null
  %no_scratch = icmp eq ptr %block, null
  %refused = or i1 %no_job, %no_scratch
  br i1 %refused, label %fail, label %fill
fail:
  call void @free(ptr %job)
  call void @free(ptr %block)
  ret i1 false
fill:
  %j0 = insertvalue %Job zeroinitializer, i64 1, 2
  %j1 = insertvalue %Job %j0, i64 %groups, 3
  %j2 = insertvalue %Job %j1, i64 %worlds, 4
  %j3 = insertvalue %Job %j2, ptr %frame, 5
  %j4 = insertvalue %Job %j3, ptr %slot, 6
  %j5 = insertvalue %Job %j4, i64 %bytes, 7
  %j6 = insertvalue %Job %j5, i64 %tape, 8
  %j7 = insertvalue %Job %j6, i64 %threads, 9
  store %Job %j7, ptr %job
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
  call void @drain(ptr %job, ptr %block)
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

; The attributes are code, hash, tape (in bytes) and threads.
define internal ptr @execute(ptr %frame, ptr %message) {
entry:
  %hash = call i64 @integer_attribute(ptr %frame, i64 1)
  %slot = call ptr @find(ptr %frame, i64 %hash, ptr %message)
  %missing = icmp eq ptr %slot, null
  br i1 %missing, label %fail, label %run
run:
  %tape = call i64 @integer_attribute(ptr %frame, i64 2)
  %threads = call i64 @integer_attribute(ptr %frame, i64 3)
  %done = call i1 @launch(ptr %frame, ptr %slot, i64 %tape, i64 %threads)
  call void @release(ptr %slot)
  br i1 %done, label %end, label %exhausted
end:
  ret ptr null
exhausted:
  %refusal = call ptr @error(ptr %frame, ptr @no_memory, i64 8)
  ret ptr %refusal
fail:
  %error = call ptr @error(ptr %frame, ptr %message, i64 13)
  ret ptr %error
}
