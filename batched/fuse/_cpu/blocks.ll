; Blocks of memory for a thread's tape and scratch, kept from call to call. A tape is reserved for the worst case, so
; malloc would map it afresh each time, and faulting its pages in can take far longer than the kernel.
;
; A block starts with its size, and is used from its end. One that was used beyond its last 32 MiB is freed, so that a
; long tape does not stay resident. A mark there tells: it is wider than any gap that a tape leaves.

@spares = internal global [256 x ptr] zeroinitializer
@most_kept = internal constant i64 33554432
@marking = internal constant <32 x i64> splat (i64 -6510615555426900571)

declare ptr @malloc(i64)
declare void @free(ptr)

define internal ptr @last_bytes(ptr %block, i64 %bytes) {
  %size = load i64, ptr %block
  %before = sub i64 %size, %bytes
  %start = getelementptr i8, ptr %block, i64 %before
  ret ptr %start
}

define internal ptr @mark(ptr %block) {
  %most = load i64, ptr @most_kept
  %kept = call ptr @last_bytes(ptr %block, i64 %most)
  %mark = getelementptr i8, ptr %kept, i64 -256
  ret ptr %mark
}

; Null if there is no memory.
define internal ptr @borrow(i64 %bytes) {
entry:
  %most = load i64, ptr @most_kept
  %room = call i64 @llvm.umax.i64(i64 %bytes, i64 %most)
  %needed = add i64 %room, 264
  br label %look
look:
  %i = phi i64 [ 0, %entry ], [ %next, %continue ]
  %place = getelementptr ptr, ptr @spares, i64 %i
  %spare = atomicrmw xchg ptr %place, ptr null seq_cst
  %empty = icmp eq ptr %spare, null
  br i1 %empty, label %continue, label %measure
continue:
  %next = add i64 %i, 1
  %more = icmp ult i64 %next, 256
  br i1 %more, label %look, label %allocate
measure:
  %size = load i64, ptr %spare
  %fits = icmp uge i64 %size, %needed
  br i1 %fits, label %reuse, label %allocate
reuse:
  ret ptr %spare
allocate:
  call void @free(ptr %spare)
  %block = call ptr @malloc(i64 %needed)
  %refused = icmp eq ptr %block, null
  br i1 %refused, label %end, label %prepare
prepare:
  store i64 %needed, ptr %block
  %marking = load <32 x i64>, ptr @marking
  %mark = call ptr @mark(ptr %block)
  store <32 x i64> %marking, ptr %mark, align 1
  br label %end
end:
  ret ptr %block
}

; Scratch is written only here and there, so the mark cannot speak for it.
define internal void @give_back(ptr %block, i64 %scratch_bytes) {
entry:
  %most = load i64, ptr @most_kept
  %small = icmp ule i64 %scratch_bytes, %most
  %marking = load <32 x i64>, ptr @marking
  %mark = call ptr @mark(ptr %block)
  %found = load <32 x i64>, ptr %mark, align 1
  %same = icmp eq <32 x i64> %found, %marking
  %intact = call i1 @llvm.vector.reduce.and.v32i1(<32 x i1> %same)
  %keep = and i1 %small, %intact
  br i1 %keep, label %offer, label %discard
offer:
  %i = phi i64 [ 0, %entry ], [ %next, %continue ]
  %place = getelementptr ptr, ptr @spares, i64 %i
  %outcome = cmpxchg ptr %place, ptr null, ptr %block seq_cst seq_cst
  %taken = extractvalue { ptr, i1 } %outcome, 1
  br i1 %taken, label %end, label %continue
continue:
  %next = add i64 %i, 1
  %more = icmp ult i64 %next, 256
  br i1 %more, label %offer, label %discard
discard:
  call void @free(ptr %block)
  br label %end
end:
  ret void
}
