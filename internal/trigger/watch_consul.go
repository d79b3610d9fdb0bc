package trigger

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
	// markBytes is the most that a cursor needs for an entry, beside its name.
	markBytes = 48
	// consulPause bounds the load from a subject that changes all the time.
	consulPause = 100 * time.Millisecond
	consulWait  = time.Minute
)

// consulMark is what is remembered of a key or an instance.
type consulMark struct {
	Sum uint64 `json:"sum"`
	// Wanted says that it matched the filter, which cannot be tried on it once it is deleted.
	Wanted bool `json:"wanted,omitempty"`
}

// consulEntry is a key or an instance as it is now. sum changes when it does.
type consulEntry struct {
	watchEvent
	sum uint64
}

// consulListing is all that a watch covers, at one index.
type consulListing struct {
	index   uint64
	entries map[string]consulEntry
	// gone describes an entry that is no longer there.
	gone func(name string) watchEvent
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
			w.cursor.Known, w.unsaved, w.resumed = map[string]consulMark{}, true, true
			for name, entry := range listing.entries {
				w.cursor.Known[name] = consulMark{Sum: entry.sum}
			}
		}
		if index == 0 {
			w.refilter(listing)
			if err := w.save(ctx); err != nil {
				return err
			}
			w.setActive()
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
		size += len(quoted) + markBytes
	}
	if size > maxKnownBytes {
		return fmt.Errorf("%d entries are too many to keep track of: their names, with %d bytes more for each, may take %d KiB; watch fewer", len(l.entries), markBytes, maxKnownBytes>>10)
	}
	return nil
}

// refilter marks the unchanged entries by the present filter, which may be new.
func (w *watcher) refilter(l consulListing) {
	for name, mark := range w.cursor.Known {
		if entry, ok := l.entries[name]; ok && entry.sum == mark.Sum && w.wants(entry.watchEvent) != mark.Wanted {
			w.cursor.Known[name], w.unsaved = consulMark{Sum: mark.Sum, Wanted: !mark.Wanted}, true
		}
	}
}

func (w *watcher) catchUp(ctx context.Context, l consulListing) error {
	if w.cursor.Known == nil {
		w.cursor.Known = map[string]consulMark{}
	}
	for _, e := range l.changesSince(w.cursor.Known) {
		wanted := w.cursor.Known[e.name].Wanted
		if e.change != watchDeleted {
			wanted = w.wants(e.watchEvent)
		}
		if wanted {
			if err := w.send(ctx, e.watchEvent); err != nil {
				return err
			}
		}
		w.cursor.Known[e.name], w.unsaved = consulMark{Sum: e.sum, Wanted: wanted}, true
		if e.change == watchDeleted {
			delete(w.cursor.Known, e.name)
		}
		if err := w.saveIfDue(ctx); err != nil {
			return err
		}
	}
	return w.save(ctx)
}

// changesSince gives deletions first, since Consul does not say when they were, and the rest in the order of their writes.
func (l consulListing) changesSince(known map[string]consulMark) []consulEntry {
	var deleted, written []consulEntry
	for _, name := range slices.Sorted(maps.Keys(known)) {
		if _, ok := l.entries[name]; !ok {
			e := l.gone(name)
			e.change, e.name, e.index = watchDeleted, name, l.index
			deleted = append(deleted, consulEntry{watchEvent: e})
		}
	}
	for name, e := range l.entries {
		mark, ok := known[name]
		if e.change = watchAdded; ok {
			e.change = watchModified
		}
		if !ok || mark.Sum != e.sum {
			written = append(written, e)
		}
	}
	slices.SortFunc(written, func(a, b consulEntry) int { return cmp.Or(cmp.Compare(a.index, b.index), cmp.Compare(a.name, b.name)) })
	return append(deleted, written...)
}
