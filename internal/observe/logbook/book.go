// Package logbook keeps functions' recent output in bounded memory. Each worker
// has a Book, and the leading scheduler copies them all into one of its own.
package logbook

import (
	"slices"
	"sync"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/blocking"
)

// entryOverhead is about what an Entry takes in memory besides its text.
const entryOverhead = 320

// Entry is a line with what is needed to pass it on exactly once.
type Entry struct {
	api.LogLine
	// UID is the function's.
	UID string `json:"uid"`
	// Number counts an instance's lines from 1, and is the same in every Book. The scheduler's remarks have 0.
	Number uint64 `json:"number,omitempty"`
	// Copy marks a line of a shared process that another function's entries have too. Copies are numbered apart.
	Copy bool `json:"copy,omitempty"`
	// Position is the entry's place in the Book that it was read from.
	Position uint64 `json:"position"`
}

// Cost is how much of a Book's limits a line of this length uses.
func Cost(length int) int { return entryOverhead + length }

// Book holds the newest entries of each function. When it is full, the
// functions that hold the most lose their oldest. It is safe for concurrent use.
type Book struct {
	functionLimit, totalLimit int

	mu         sync.Mutex
	byFunction map[string]*functionLog // by UID
	size       int
	position   uint64
	grown      blocking.Signal
}

// functionLog is one function's entries. None is ever overwritten, so readers use them without the mutex.
type functionLog struct {
	namespace string
	entries   []Entry
	size      int
}

// New returns a Book with limits in the units of Cost.
func New(functionLimit, totalLimit int) *Book {
	return &Book{functionLimit: functionLimit, totalLimit: totalLimit, byFunction: map[string]*functionLog{}}
}

// Append adds entries and gives them their positions. It never waits for a reader.
func (b *Book) Append(entries ...Entry) {
	if len(entries) == 0 {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, e := range entries {
		l := b.byFunction[e.UID]
		if l == nil {
			l = &functionLog{namespace: e.Namespace}
			b.byFunction[e.UID] = l
		}
		b.position++
		e.Position = b.position
		l.entries = append(l.entries, e)
		l.size += Cost(len(e.Text))
		b.size += Cost(len(e.Text))
		if l.size > b.functionLimit {
			b.trim(e.UID, b.functionLimit*7/8)
		}
	}
	if b.size > b.totalLimit {
		b.level()
	}
	b.grown.Fire()
}

// level lowers a ceiling on every function's log until an eighth of the book is free, so that it runs rarely.
func (b *Book) level() {
	ceiling := 0
	for _, l := range b.byFunction {
		ceiling = max(ceiling, l.size)
	}
	for b.size > b.totalLimit*7/8 {
		ceiling = ceiling * 7 / 8
		for uid, l := range b.byFunction {
			if l.size > ceiling && b.size > b.totalLimit*7/8 {
				b.trim(uid, ceiling)
			}
		}
	}
}

func (b *Book) trim(uid string, size int) {
	l := b.byFunction[uid]
	for l.size > size {
		cost := Cost(len(l.entries[0].Text))
		l.entries, l.size, b.size = l.entries[1:], l.size-cost, b.size-cost
	}
	// The copy lets go of what was cut off.
	if l.entries = slices.Clone(l.entries); len(l.entries) == 0 {
		delete(b.byFunction, uid)
	}
}

// Forget removes a function's entries.
func (b *Book) Forget(uid string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if l := b.byFunction[uid]; l != nil {
		b.size -= l.size
		delete(b.byFunction, uid)
	}
}
