package logbook

import (
	"cmp"
	"context"
	"slices"
	"sort"
	"time"

	"github.com/bivyfn/bivy/api"
)

// The most that one read returns, in the units of Cost.
const (
	recentLimit = 4 << 20
	pageLimit   = 512 << 10
)

// Filter selects one function by its UID, or else a namespace, without its copies. The zero value selects everything.
type Filter struct {
	UID       string `json:"uid,omitempty"`
	Namespace string `json:"namespace,omitempty"`
}

// Page is the result of a read.
type Page struct {
	Entries []Entry `json:"entries,omitempty"`
	// Position is where to go on from, and More says that entries wait there.
	Position uint64 `json:"position"`
	More     bool   `json:"more,omitempty"`
	// Omitted is the time of the newest entry that Recent left out.
	Omitted time.Time `json:"omitted,omitzero"`
	// Term is that of the scheduler whose Book was read.
	Term uint64 `json:"term,omitempty"`
}

// Query asks the scheduler for a Page: with a Wait that of Next, else that of Recent.
type Query struct {
	Filter
	Tail  int       `json:"tail"`
	Since time.Time `json:"since,omitzero"`

	Wait time.Duration `json:"wait,omitempty"`
	// After means nothing to the scheduler of another Term, which starts from its first entry.
	After uint64 `json:"after,omitempty"`
	Term  uint64 `json:"term,omitempty"`
}

// Recent returns the last tail entries that are not older than since, in order of time.
func (b *Book) Recent(f Filter, tail int, since time.Time) Page {
	found, position, _ := b.find(f, 0)
	slices.SortFunc(found, func(a, b *Entry) int { return cmp.Or(a.Time.Compare(b.Time), cmp.Compare(a.Position, b.Position)) })
	page, first := Page{Position: position}, len(found)
	for size := 0; first > 0 && len(found)-first < tail && size < recentLimit && !found[first-1].Time.Before(since); first-- {
		size += Cost(len(found[first-1].Text))
	}
	if first > 0 {
		page.Omitted = found[first-1].Time
	}
	for _, e := range found[first:] {
		page.Entries = append(page.Entries, *e)
	}
	return page
}

// Next returns the entries after a position, in order of arrival. While there are none, it waits until ctx ends.
func (b *Book) Next(ctx context.Context, f Filter, after uint64) Page {
	for {
		found, position, grown := b.find(f, after)
		if len(found) > 0 {
			return firstPage(found, position)
		}
		after = position
		select {
		case <-grown:
		case <-ctx.Done():
			return Page{Position: position}
		}
	}
}

func firstPage(found []*Entry, position uint64) Page {
	slices.SortFunc(found, func(a, b *Entry) int { return cmp.Compare(a.Position, b.Position) })
	page, size := Page{Position: position}, 0
	for i, e := range found {
		if size >= pageLimit {
			page.Position, page.More = found[i-1].Position, true
			break
		}
		page.Entries, size = append(page.Entries, *e), size+Cost(len(e.Text))
	}
	return page
}

func (b *Book) find(f Filter, after uint64) (found []*Entry, position uint64, grown <-chan struct{}) {
	var lists [][]Entry
	take := func(l *functionLog) {
		if l != nil && l.entries[len(l.entries)-1].Position > after {
			lists = append(lists, l.entries)
		}
	}
	b.mu.Lock()
	if f.UID != "" {
		take(b.byFunction[f.UID])
	} else {
		for _, l := range b.byFunction {
			if f.Namespace == "" || f.Namespace == api.AllNamespaces || f.Namespace == l.namespace {
				take(l)
			}
		}
	}
	position, grown = b.position, b.grown.Next()
	b.mu.Unlock()

	for _, list := range lists {
		for i := sort.Search(len(list), func(i int) bool { return list[i].Position > after }); i < len(list); i++ {
			if !list[i].Copy || f.UID != "" || f.Namespace == "" {
				found = append(found, &list[i])
			}
		}
	}
	return found, position, grown
}
