; The functions that _llvm/meetings.py calls. A block has up to four warps, and one that has ended holds up no barrier.

@depths = internal addrspace(3) global [4 x i32] undef, align 16

define internal void @start_block() #0 {
  store <4 x i32> zeroinitializer, ptr addrspace(3) @depths, align 16
  call void @llvm.nvvm.barrier0()
  ret void
}

define internal i32 @deepen(i32 %change) #0 {
  %warp = call i32 @llvm.nvvm.read.ptx.sreg.tid.y()
  %place = getelementptr i32, ptr addrspace(3) @depths, i32 %warp
  %old = load i32, ptr addrspace(3) %place
  %new = add i32 %old, %change
  call void @llvm.nvvm.bar.warp.sync(i32 -1)
  store i32 %new, ptr addrspace(3) %place
  call void @llvm.nvvm.bar.warp.sync(i32 -1)
  ret i32 %new
}

define internal void @descend(i32 %change) #0 {
  %warps = call i32 @llvm.nvvm.read.ptx.sreg.ntid.y()
  %alone = icmp eq i32 %warps, 1
  br i1 %alone, label %end, label %count
count:
  call i32 @deepen(i32 %change)
  br label %end
end:
  ret void
}

define internal void @meet(i32 %change) #0 {
  %warps = call i32 @llvm.nvvm.read.ptx.sreg.ntid.y()
  %alone = icmp eq i32 %warps, 1
  br i1 %alone, label %end, label %count
count:
  %own = call i32 @deepen(i32 %change)
  br label %wait
wait:
  call void @llvm.nvvm.barrier0()
  %all = load <4 x i32>, ptr addrspace(3) @depths, align 16
  %deepest = call i32 @llvm.vector.reduce.smax.v4i32(<4 x i32> %all)
  call void @llvm.nvvm.barrier0()
  %behind = icmp slt i32 %own, %deepest
  %votes = call i32 @llvm.nvvm.vote.ballot.sync(i32 -1, i1 %behind)
  %waits = icmp ne i32 %votes, 0
  br i1 %waits, label %wait, label %end
end:
  ret void
}
