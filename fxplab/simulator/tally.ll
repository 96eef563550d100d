; The inner loop of tally.py. NumPy would need some forty passes over each tensor for what this does in one.

%Series = type { double, double, double, double }  ; sum, sum of squares, largest magnitude, bins per unit
%Totals = type { double, double, double, double, double, [4 x double] }
                 ; power, float peak, weights' loss, lowest negated, highest, loss by fate
%Bins = type [4 x [128 x i64]]                      ; by fate, then by bin

define void @run(i64 %count, ptr noalias %references, ptr noalias %locals, ptr noalias %wanteds, ptr noalias %storeds,
                 ptr noalias %faults, ptr noalias %totals, ptr noalias %series, ptr noalias %bins, ptr noalias %bits) {
entry:
  %power = getelementptr %Totals, ptr %totals, i64 0, i32 0
  %peak = getelementptr %Totals, ptr %totals, i64 0, i32 1
  %weights_loss = getelementptr %Totals, ptr %totals, i64 0, i32 2
  %negated_lowest = getelementptr %Totals, ptr %totals, i64 0, i32 3
  %highest = getelementptr %Totals, ptr %totals, i64 0, i32 4
  br label %value

value:
  %index = phi i64 [0, %entry], [%next, %advance]
  %reference = call double @element(ptr %references, i64 %index)
  %local = call double @element(ptr %locals, i64 %index)
  %wanted = call double @element(ptr %wanteds, i64 %index)
  %stored = call double @element(ptr %storeds, i64 %index)
  %fault.at = getelementptr i8, ptr %faults, i64 %index
  %fault.byte = load i8, ptr %fault.at
  %fault = zext i8 %fault.byte to i64
  %negated = fneg double %wanted
  call void @raise(ptr %negated_lowest, double %negated)
  call void @raise(ptr %highest, double %wanted)

  %is_wanted = fcmp one double %wanted, 0.0
  %is_stored = fcmp one double %stored, 0.0
  %has_fault = icmp ne i64 %fault, 0
  %is_something = or i1 %is_wanted, %is_stored
  %has_fate = or i1 %is_something, %has_fault
  %is_reference = fcmp one double %reference, 0.0
  %is_local = fcmp one double %local, 0.0
  %is_in_float = or i1 %is_reference, %is_local
  %matters = or i1 %has_fate, %is_in_float
  br i1 %matters, label %errors, label %advance  ; after a ReLU, half of all values are zero throughout

errors:
  call void @add_square(ptr %power, double %reference)
  %magnitude = call double @llvm.fabs.f64(double %reference)
  call void @raise(ptr %peak, double %magnitude)
  %by_weights = fsub double %wanted, %local
  call void @add_square(ptr %weights_loss, double %by_weights)
  %total = fsub double %stored, %reference
  call void @add_error(ptr %series, ptr %bins, i64 0, double %total)
  %own = fsub double %stored, %local
  call void @add_error(ptr %series, ptr %bins, i64 1, double %own)
  %inherited = fsub double %local, %reference
  call void @add_error(ptr %series, ptr %bins, i64 2, double %inherited)
  br i1 %has_fate, label %fates, label %advance

fates:
  %held_or_flushed = select i1 %is_stored, i64 0, i64 1
  %fate = select i1 %has_fault, i64 %fault, i64 %held_or_flushed
  %error = fsub double %stored, %wanted
  %loss = getelementptr %Totals, ptr %totals, i64 0, i32 5, i64 %fate
  call void @add_square(ptr %loss, double %error)
  %rounding_or_clipping = select i1 %has_fault, i64 4, i64 3
  call void @add_error(ptr %series, ptr %bins, i64 %rounding_or_clipping, double %error)
  call void @count(ptr %series, ptr %bins, i64 5, i64 %fate, double %wanted, i1 true)
  %pattern = bitcast double %wanted to i64
  %sign_and_exponent = lshr i64 %pattern, 52
  %exponent = and i64 %sign_and_exponent, 2047
  %bit = getelementptr [4 x i64], ptr %bits, i64 %exponent, i64 %fate
  call void @increment(ptr %bit, i1 %is_wanted)
  br label %advance

advance:
  %next = add i64 %index, 1
  %more = icmp slt i64 %next, %count
  br i1 %more, label %value, label %done

done:
  ret void
}

define internal void @add_error(ptr %series, ptr %bins, i64 %which, double %error) alwaysinline {
  %sum = getelementptr %Series, ptr %series, i64 %which, i32 0
  call void @add(ptr %sum, double %error)
  %squares = getelementptr %Series, ptr %series, i64 %which, i32 1
  call void @add_square(ptr %squares, double %error)
  %is_error = fcmp one double %error, 0.0
  call void @count(ptr %series, ptr %bins, i64 %which, i64 0, double %error, i1 %is_error)
  ret void
}

; A value past the bins goes to an end one. The caller sees that by the largest magnitude, and starts again.
define internal void @count(ptr %series, ptr %bins, i64 %which, i64 %fate, double %value, i1 %counts) alwaysinline {
  %peak = getelementptr %Series, ptr %series, i64 %which, i32 2
  %magnitude = call double @llvm.fabs.f64(double %value)
  call void @raise(ptr %peak, double %magnitude)
  %scale.at = getelementptr %Series, ptr %series, i64 %which, i32 3
  %scale = load double, ptr %scale.at
  %scaled = fmul double %value, %scale
  %raised = call double @larger(double %scaled, double -64.0)
  %is_inside = fcmp olt double %raised, 63.0
  %inside = select i1 %is_inside, double %raised, double 63.0
  %floor = call double @llvm.floor.f64(double %inside)
  %from_middle = fptosi double %floor to i64
  %index = add i64 %from_middle, 64
  %bin = getelementptr %Bins, ptr %bins, i64 %which, i64 %fate, i64 %index
  call void @increment(ptr %bin, i1 %counts)
  ret void
}

define internal double @element(ptr %array, i64 %index) alwaysinline {
  %at = getelementptr double, ptr %array, i64 %index
  %value = load double, ptr %at
  ret double %value
}

define internal double @larger(double %left, double %right) alwaysinline {
  %is_left = fcmp ogt double %left, %right
  %larger = select i1 %is_left, double %left, double %right
  ret double %larger
}

define internal void @raise(ptr %largest, double %value) alwaysinline {
  %old = load double, ptr %largest
  %new = call double @larger(double %value, double %old)
  store double %new, ptr %largest
  ret void
}

define internal void @add(ptr %sum, double %value) alwaysinline {
  %old = load double, ptr %sum
  %new = fadd double %old, %value
  store double %new, ptr %sum
  ret void
}

define internal void @add_square(ptr %sum, double %value) alwaysinline {
  %square = fmul double %value, %value
  call void @add(ptr %sum, double %square)
  ret void
}

define internal void @increment(ptr %counter, i1 %counts) alwaysinline {
  %old = load i64, ptr %counter
  %step = zext i1 %counts to i64
  %new = add i64 %old, %step
  store i64 %new, ptr %counter
  ret void
}

declare double @llvm.fabs.f64(double)
declare double @llvm.floor.f64(double)
