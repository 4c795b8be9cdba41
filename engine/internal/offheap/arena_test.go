package offheap

import (
	"fmt"
	"os"
	"strings"
	"testing"
)

func TestFreedPagesAreReusedLowestFirstAndReturnedToTheKernel(t *testing.T) {
	const pageBytes, pages = 64 << 10, 200
	arena, err := NewArena(1<<30, pageBytes)
	if err != nil {
		t.Fatal(err)
	}
	defer arena.Close()
	first := func(page Page) *byte { return (*byte)(arena.At(uintptr(page) * pageBytes)) }
	for want := Page(1); want <= pages; want++ {
		if page := arena.Take(); page != want {
			t.Fatalf("took page %d, want %d", page, want)
		}
		*first(want) = 1
	}
	for page := Page(pages); page > 0; page -= 2 {
		arena.Free(page)
	}
	arena.Trim()
	for page := Page(1); page <= pages; page++ {
		// A page that the kernel took back reads as zeros.
		if got := *first(page); got != byte(page%2) {
			t.Fatalf("page %d holds %d", page, got)
		}
	}
	if page := arena.Take(); page != 2 || arena.UsedBytes() != (pages/2+1)*pageBytes {
		t.Errorf("took page %d, with %d bytes in use", page, arena.UsedBytes())
	}
}

func TestOnlyTheFirstChunkDeclinesHugePages(t *testing.T) {
	if _, err := os.Stat("/sys/kernel/mm/transparent_hugepage"); err != nil {
		t.Skip("this kernel has no huge pages")
	}
	a, err := NewArena(2*chunkBytes, chunkBytes/2)
	if err != nil {
		t.Fatal(err)
	}
	defer a.Close()
	a.Take()
	a.Take()
	mappings, err := os.ReadFile("/proc/self/smaps")
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []string{" nh", " hg"} {
		_, from, _ := strings.Cut(string(mappings), fmt.Sprintf("\n%x-", uintptr(a.At(uintptr(i*chunkBytes)))))
		_, from, _ = strings.Cut(from, "VmFlags:")
		if flags, _, _ := strings.Cut(from, "\n"); !strings.Contains(flags, want) {
			t.Errorf("chunk %d has the flags%s", i, flags)
		}
	}
}
