#include "textflag.h"

// func Prefetch(p unsafe.Pointer, length uintptr)
TEXT ·Prefetch(SB), NOSPLIT, $0-16
	MOVQ p+0(FP), AX
	MOVQ length+8(FP), BX
	ADDQ AX, BX
	ANDQ $-64, AX

next:
	PREFETCHT0 (AX)
	ADDQ       $64, AX
	CMPQ       AX, BX
	JB         next
	RET
