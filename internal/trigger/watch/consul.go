package watch

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	consul "github.com/hashicorp/consul/api"

	"github.com/bivyfn/bivy/internal/blocking"
)

const (
	// maxKnownBytes keeps a cursor inside Consul's 512 KiB for a transaction, in which it is base64.
	maxKnownBytes = 256 << 10
	// entryBytes is the most that a cursor needs for an entry, beside its name.
	entryBytes = 48
	// consulPause bounds the load from a subject that changes all the time.
	consulPause = 100 * time.Millisecond
	consulWait  = time.Minute
)

// knownEntry is what is remembered of a key or an instance.
type knownEntry struct {
	Sum uint64 `json:"sum"`
	// Wanted says that it matched the filter, which cannot be tried on it once it is deleted.
	Wanted bool `json:"wanted,omitempty"`
}

// consulEntry is a key or an instance as it is now. sum changes when it does.
type consulEntry struct {
	event
	sum uint64
}

// consulListing is all that a watch covers, at one index.
type consulListing struct {
	index   uint64
	entries map[string]consulEntry
	// gone describes an entry that is no longer there.
	gone func(name string) event
}

// followConsul sends the differences between listings. That needs no history,
// so neither a long pause nor an index that goes backwards leaves it out of step.
func (w *watcher) followConsul(ctx context.Context, list func(*consul.QueryOptions) (consulListing, error)) error {
	for index := uint64(0); ; {
		query, done := context.WithTimeout(ctx, 2*consulWait)
		listing, err := list((&consul.QueryOptions{WaitIndex: index, WaitTime: consulWait}).WithContext(query))
		done()
		if err != nil {
			return fmt.Errorf("reading %q from Consul: %w", w.spec.Subject(), err)
		}
		if err := listing.checkSize(); err != nil {
			return err
		}
		if !w.resumed {
			w.cursor.Known, w.unsaved, w.resumed = map[string]knownEntry{}, true, true
			for name, entry := range listing.entries {
				w.cursor.Known[name] = knownEntry{Sum: entry.sum}
			}
		}
		if index == 0 {
			w.refilter(listing)
			if err := w.save(ctx); err != nil {
				return err
			}
			w.SetActive()
		}
		if err := w.catchUp(ctx, listing); err != nil {
			return err
		}
		// An index of 0 would never block.
		index = max(listing.index, 1)
		if !blocking.Sleep(ctx, consulPause) {
			return nil
		}
	}
}

func (l consulListing) checkSize() error {
	size := 0
	for name := range l.entries {
		quoted, _ := json.Marshal(name) // cannot fail for a string
		size += len(quoted) + entryBytes
	}
	if size > maxKnownBytes {
		return fmt.Errorf("%d entries are too many to keep track of: their names, with %d bytes more for each, may take %d KiB; watch fewer", len(l.entries), entryBytes, maxKnownBytes>>10)
	}
	return nil
}

// refilter judges the unchanged entries by the present filter, which may be new.
func (w *watcher) refilter(l consulListing) {
	for name, before := range w.cursor.Known {
		if entry, ok := l.entries[name]; ok && entry.sum == before.Sum && w.wants(entry.event) != before.Wanted {
			w.cursor.Known[name], w.unsaved = knownEntry{Sum: before.Sum, Wanted: !before.Wanted}, true
		}
	}
}

func (w *watcher) catchUp(ctx context.Context, l consulListing) error {
	if w.cursor.Known == nil {
		w.cursor.Known = map[string]knownEntry{}
	}
	for _, e := range l.changesSince(w.cursor.Known) {
		wanted := w.cursor.Known[e.name].Wanted
		if e.change != removed {
			wanted = w.wants(e.event)
		}
		if wanted {
			if err := w.send(ctx, e.event); err != nil {
				return err
			}
		}
		w.cursor.Known[e.name], w.unsaved = knownEntry{Sum: e.sum, Wanted: wanted}, true
		if e.change == removed {
			delete(w.cursor.Known, e.name)
		}
		if err := w.saveIfDue(ctx); err != nil {
			return err
		}
	}
	return w.save(ctx)
}

// changesSince gives deletions first, since Consul does not say when they were, and the rest in the order of their writes.
func (l consulListing) changesSince(known map[string]knownEntry) []consulEntry {
	var deleted, written []consulEntry
	for _, name := range slices.Sorted(maps.Keys(known)) {
		if _, ok := l.entries[name]; !ok {
			e := l.gone(name)
			e.change, e.name, e.index = removed, name, l.index
			deleted = append(deleted, consulEntry{event: e})
		}
	}
	for name, e := range l.entries {
		before, ok := known[name]
		if e.change = added; ok {
			e.change = modified
		}
		if !ok || before.Sum != e.sum {
			written = append(written, e)
		}
	}
	slices.SortFunc(written, func(a, b consulEntry) int { return cmp.Or(cmp.Compare(a.index, b.index), cmp.Compare(a.name, b.name)) })
	return append(deleted, written...)
}
