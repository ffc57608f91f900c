package state

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/google/go-cmp/cmp"
)

type model map[string]int64

func (m model) add(item string, weight int64) {
	if m[item] += weight; m[item] == 0 {
		delete(m, item)
	}
}

func (m model) list(prefix string) []string {
	var lines []string
	for _, item := range slices.Sorted(maps.Keys(m)) {
		if strings.HasPrefix(item, prefix) {
			lines = append(lines, fmt.Sprintf("%q=%d", item, m[item]))
		}
	}
	return lines
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, dir string, memory int64) *Store {
	t.Helper()
	store, err := Open(dir, memory)
	must(t, err)
	return store
}

func expect(t *testing.T, c *Cursor, want []string) {
	t.Helper()
	var got []string
	for c.Next() {
		got = append(got, fmt.Sprintf("%q=%d", c.Item(), c.Weight()))
	}
	must(t, c.Err())
	if !slices.Equal(want, got) {
		t.Fatal(cmp.Diff(want, got))
	}
}

// randomKey gives keys both shorter and longer than a lead, some with zero bytes.
func randomKey(r *rand.Rand) string {
	body := []string{"", "\x00", "a-long-shared-beginning"}[r.IntN(3)] + string([]byte{byte(r.IntN(40))})
	return string([]byte{byte(len(body))}) + body
}

func TestSetsMatchAMapAcrossSpillsFreezesAndCrashes(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			r, dir, memory := rand.New(rand.NewPCG(seed, 0)), t.TempDir(), int64(32<<10)<<(2*seed)
			store := open(t, dir, memory)
			current, committed := model{}, model{}
			for step := range 150 {
				set := store.Set("s")
				for range r.IntN(200) {
					key, rest := randomKey(r), strings.Repeat(string(rune('a'+r.IntN(6))), []int{0, 1, 9, 200, 5000}[r.IntN(5)]/(1+r.IntN(2)))
					weight := []int64{1, -1, 300, -current[key+rest]}[r.IntN(4)]
					set.Add([]byte(key), []byte(rest), weight)
					current.add(key+rest, weight)
				}
				must(t, store.Spill())
				cursor := set.Cursor()
				for range 3 {
					key := randomKey(r)
					cursor.Seek([]byte(key))
					expect(t, cursor, current.list(key))
					from := key + string(rune('a'+r.IntN(6)))
					cursor.SeekFrom([]byte(key), []byte(from))
					expect(t, cursor, slices.DeleteFunc(current.list(key), func(line string) bool {
						item, _ := strconv.Unquote(line[:strings.LastIndexByte(line, '=')])
						return item < from
					}))
				}
				switch r.IntN(20) {
				case 0:
					must(t, store.Close())
					store, current = open(t, dir, memory), maps.Clone(committed)
				case 1:
					frozen, err := store.Freeze()
					must(t, err)
					set.Clear()
					must(t, store.Commit([]byte("cleared")))
					cursor = frozen.Set("s").Cursor()
					cursor.Scan()
					expect(t, cursor, current.list(""))
					must(t, frozen.Close())
					current, committed = model{}, model{}
				case 2:
					cursor.Scan()
					expect(t, cursor, current.list(""))
				case 3, 4, 5, 6, 7, 8:
					must(t, store.Commit(fmt.Append(nil, step)))
					committed = maps.Clone(current)
				}
			}
			must(t, store.Close())
		})
	}
}

func TestScratchSortsAndSumsMoreThanFitsInMemory(t *testing.T) {
	store := open(t, t.TempDir(), 64<<10)
	r, want, scratch := rand.New(rand.NewPCG(1, 0)), model{}, store.Scratch()
	for range 40_000 {
		item, weight := fmt.Sprint(r.IntN(9000)), int64(2*r.IntN(2)-1)
		scratch.Add([]byte(item), nil, weight)
		want.add(item, weight)
	}
	var got []string
	must(t, scratch.Drain(func(item []byte, weight int64) error {
		got = append(got, fmt.Sprintf("%q=%d", item, weight))
		return nil
	}))
	if diff := cmp.Diff(want.list(""), got); diff != "" {
		t.Fatal(diff)
	}
	if left, _ := os.ReadDir(store.runs.dir); len(left) > 0 {
		t.Errorf("%v outlived their scratch", left)
	}
	must(t, store.Close())
}

func TestQueueKeepsGroupsInOrderBetweenTrimAndTruncate(t *testing.T) {
	dir := t.TempDir()
	store := open(t, dir, 1<<20)
	queue := store.Queue("q")
	for i := range uint64(10) {
		must(t, queue.Append(i/2+1, fmt.Append(nil, i)))
	}
	must(t, store.Queue("other").Append(3, []byte("x")))
	must(t, store.Commit([]byte("meta")))
	must(t, store.Close())
	store = open(t, dir, 1<<20)
	queue = store.Queue("q")
	must(t, queue.Trim(1))
	must(t, queue.Truncate(3))
	got := string(store.Meta())
	must(t, queue.Read(0, 9, func(group uint64, value []byte) error {
		got += fmt.Sprintf(" %d:%s", group, value)
		return nil
	}))
	if want := "meta 2:2 2:3 3:4 3:5"; got != want {
		t.Fatalf("got %q, want %q", got, want)
	}
	must(t, store.Close())
}

func TestUnknownFormatIsRefused(t *testing.T) {
	dir := t.TempDir()
	store := open(t, dir, 1<<20)
	must(t, store.db.Set([]byte{spaceManifest}, []byte(`{"version":99}`), nil))
	must(t, store.Close())
	if _, err := Open(dir, 1<<20); err == nil || !strings.Contains(err.Error(), "format 99") {
		t.Fatalf("got %v", err)
	}
}

func BenchmarkRandomWrites(b *testing.B) {
	store := open(b, b.TempDir(), 128<<20)
	set, r := store.Set("s"), rand.New(rand.NewPCG(1, 0))
	var key [8]byte
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		binary.BigEndian.PutUint64(key[:], r.Uint64())
		set.Add(key[:4], key[4:], 1)
		if i%4096 == 0 {
			must(b, store.Commit(nil))
		}
	}
	must(b, store.Close())
}

// customers returns a set of 100,000 in one run, and what makes random keys of it.
func customers(t testing.TB) (*Set, func(keys [][]byte)) {
	store := open(t, t.TempDir(), 128<<20)
	t.Cleanup(func() { must(t, store.Close()) })
	set, r := store.Set("s"), rand.New(rand.NewPCG(1, 0))
	for i := range uint32(100_000) {
		set.Add(binary.BigEndian.AppendUint32(nil, i), []byte("a customer's name and region"), 1)
	}
	must(t, store.Commit(nil))
	return set, func(keys [][]byte) {
		for i := range keys {
			keys[i] = binary.BigEndian.AppendUint32(keys[i][:0], r.Uint32N(100_000))
		}
	}
}

func TestWarmingTakesAnyKeyAndKeepsThePass(t *testing.T) {
	set, draw := customers(t)
	cursor, keys := set.Cursor(), make([][]byte, WarmKeys)
	if !cursor.GainsByWarming() {
		t.Fatal("the set is too small to be warmed")
	}
	for range 200 {
		draw(keys)
		cursor.Seek(keys[0])
		cursor.Warm(keys)
		cursor.Warm([][]byte{nil, {0}, {0, 0, 0, 0}, {0, 0, 0, 1}, {0, 1, 0x86, 0x9f}, {0, 1, 0x86, 0xa0}, bytes.Repeat([]byte{0xff}, 9)})
		if !cursor.Next() || !bytes.HasPrefix(cursor.Item(), keys[0]) || cursor.Next() {
			t.Fatalf("the pass over %x was disturbed", keys[0])
		}
	}
}

func BenchmarkCachedSeeks(b *testing.B) {
	set, draw := customers(b)
	cursor, keys := set.Cursor(), make([][]byte, WarmKeys)
	for _, warmed := range []bool{false, true} {
		b.Run(fmt.Sprint("warmed=", warmed), func(b *testing.B) {
			for b.ReportAllocs(); b.Loop(); {
				if draw(keys); warmed {
					cursor.Warm(keys)
				}
				for _, key := range keys {
					if cursor.Seek(key); !cursor.Next() {
						b.Fatal("missing")
					}
				}
			}
		})
	}
}

func TestLowerBoundsAgreeWithPlainSearch(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	for range 300 {
		var data []byte
		spread := uint64(1) << r.IntN(57)
		for n, item := 1+r.IntN(90), uint64(0); n > 0; n-- {
			item += r.Uint64N(3) * spread
			data = binary.BigEndian.AppendUint64(appendEntryHead(data, 8, 1), item)
		}
		b := indexBlock(data)
		for _, present := range b.leads {
			for _, sought := range []uint64{present - 1, present, present + 1} {
				if want, _ := slices.BinarySearch(b.leads, sought); b.lowerBound(sought) != want {
					t.Fatalf("%d in %v: got %d, want %d", sought, b.leads, b.lowerBound(sought), want)
				}
			}
		}
	}
}

func TestDamageIsAnErrorAndNotAnExit(t *testing.T) {
	dir := t.TempDir()
	store := open(t, dir, 64<<10)
	for i := range 5000 {
		store.Set("s").Add(fmt.Appendf(nil, "%05d", i), nil, 1)
	}
	must(t, store.Commit(nil))
	must(t, store.Close())
	files, err := filepath.Glob(filepath.Join(dir, "runs", "*"))
	must(t, err)
	content, err := os.ReadFile(files[0])
	must(t, err)
	content[len(content)/2] ^= 1
	must(t, os.WriteFile(files[0], content, 0o600))
	store = open(t, dir, 64<<10)
	cursor := store.Set("s").Cursor()
	for cursor.Scan(); cursor.Next(); {
		continue
	}
	if err := cursor.Err(); err == nil || !strings.Contains(err.Error(), "is damaged") {
		t.Fatalf("got %v", err)
	}
	must(t, store.Close())
}

func TestAMergeThatRunsOutOfDiskLosesNothing(t *testing.T) {
	store := open(t, t.TempDir(), 1<<20)
	defer func() { must(t, store.Close()) }()
	set, want := store.Set("s"), model{}
	for i := range fanIn {
		item := strconv.Itoa(i)
		set.Add(nil, []byte(item), 1)
		want.add(item, 1)
		must(t, set.flushDurable())
	}
	store.startMerge(set)
	result := <-store.merged
	must(t, release([]*run{result.output}))
	result.output, result.err = nil, fmt.Errorf("writing state: %w", syscall.ENOSPC)
	must(t, store.finishMerge(result))
	must(t, store.Commit(nil))
	if store.merges > 0 || len(set.runs) != fanIn {
		t.Errorf("%d merges and %d runs, straight after", store.merges, len(set.runs))
	}
	store.crampedAt = store.crampedAt.Add(-crampedPause)
	store.startMerge(set)
	must(t, store.finishMerge(<-store.merged))
	cursor := set.Cursor()
	cursor.Scan()
	expect(t, cursor, want.list(""))
}
