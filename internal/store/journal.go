package store

import (
	"context"
	"slices"

	"github.com/google/uuid"
)

// journalLength is how many changed keys are remembered. A watcher that falls
// further behind lists everything again.
const journalLength = 192

type journal struct {
	// Epoch tells a wiped and refilled store from the one before.
	Epoch    string         `json:"epoch"`
	Revision uint64         `json:"revision"`
	Entries  []journalEntry `json:"entries"`
	// Restoring hides the objects and stops other writers.
	Restoring bool `json:"restoring,omitempty"`
}

type journalEntry struct {
	Revision uint64   `json:"revision"`
	Keys     []string `json:"keys"`
}

// readJournal waits for a Consul index above waitIndex, and returns it too.
func (s *Store) readJournal(ctx context.Context, waitIndex uint64) (journal, uint64, error) {
	var j journal
	options := readOptions(ctx)
	options.WaitIndex = waitIndex
	pair, meta, err := s.consul.KV().Get(journalPath, options)
	if err != nil {
		return j, 0, unavailable(ctx, err)
	}
	if pair != nil {
		err = decode(journalPath, pair.Value, &j)
	}
	return j, meta.LastIndex, err
}

// next returns the journal after one more write.
func (j journal) next(keys []string) journal {
	if j.Epoch == "" {
		j.Epoch = uuid.NewString()
	}
	j.Revision++
	j.Entries = append(slices.Clone(j.Entries), journalEntry{j.Revision, keys})
	first, remembered := len(j.Entries)-1, len(keys)
	for first > 0 && remembered+len(j.Entries[first-1].Keys) <= journalLength {
		first--
		remembered += len(j.Entries[first].Keys)
	}
	j.Entries = j.Entries[first:]
	return j
}

// since lists the keys that changed after an earlier state, if it still can.
func (j journal) since(earlier journal) (keys []string, complete bool) {
	if j.Epoch != earlier.Epoch || j.Revision < earlier.Revision ||
		len(j.Entries) == 0 || j.Entries[0].Revision > earlier.Revision+1 {
		return nil, false
	}
	for _, entry := range j.Entries {
		if entry.Revision > earlier.Revision {
			keys = append(keys, entry.Keys...)
		}
	}
	slices.Sort(keys)
	return slices.Compact(keys), true
}
