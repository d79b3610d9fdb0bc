// Package snapshot writes and reads the file that holds a cluster's objects and archives.
//
// The file is a tar.gz of a header, the objects, the archives and an end marker,
// in that order, so that it can be written and checked in one pass.
package snapshot

import (
	"crypto/sha256"
	"fmt"
	"hash"
	"time"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/archive"
)

const (
	formatVersion = 1

	headerName     = "snapshot.json"
	objectsFolder  = "objects/"
	archivesFolder = "archives/"
	endName        = "end.json"

	// maxJSONSize is Consul's limit for a value.
	maxJSONSize = 512 << 10
	// Objects are held in memory, as every server holds them.
	maxObjects     = 500_000
	maxObjectsSize = 1 << 30
)

// Snapshot is all of a file but the content of its archives.
type Snapshot struct {
	// Release is the version of the Bivy that saved it.
	Release string
	SavedAt time.Time
	// Revision is at least as great as every resource version.
	Revision uint64
	Objects  []api.Object
}

type header struct {
	Format   int       `json:"format"`
	Release  string    `json:"bivy_version"`
	SavedAt  time.Time `json:"saved_at"`
	Revision uint64    `json:"revision"`
	Objects  int       `json:"objects"`
}

type end struct {
	// Checksum covers the header and the objects. Archives are named by their own.
	Checksum api.Checksum `json:"checksum"`
}

// runningSum adds up the JSON that comes before the archives.
type runningSum struct {
	digest hash.Hash
	size   int
}

func newRunningSum() *runningSum { return &runningSum{digest: sha256.New()} }

func (t *runningSum) add(data []byte) error {
	t.digest.Write(data)
	if t.size += len(data); t.size > maxObjectsSize {
		return api.Errorf(api.ErrorSizeLimitExceeded, "a snapshot holds at most %d MiB of objects", maxObjectsSize>>20)
	}
	return nil
}

func (t *runningSum) checksum() api.Checksum { return api.SHA256(t.digest.Sum(nil)) }

func checkCount(objects int) error {
	if objects > maxObjects {
		return api.Errorf(api.ErrorSizeLimitExceeded, "a snapshot holds at most %d objects, not %d", maxObjects, objects)
	}
	return nil
}

func objectName(key api.Key) string {
	return fmt.Sprintf("%s%s/%s/%s.json", objectsFolder, key.Kind, key.Namespace, key.Name)
}

// Archives maps the sum of each archive that the objects need to one that needs it.
func (s *Snapshot) Archives() map[string]api.Key {
	users := map[string]api.Key{}
	for _, object := range s.Objects {
		for _, sum := range archive.NeededBy(object) {
			if _, seen := users[sum]; !seen {
				users[sum] = api.KeyOf(object)
			}
		}
	}
	return users
}

// Summary counts what the snapshot holds.
func (s *Snapshot) Summary() *api.SnapshotSummary {
	summary := &api.SnapshotSummary{SavedAt: s.SavedAt, Objects: map[api.Kind]int{}, Archives: len(s.Archives())}
	for _, o := range s.Objects {
		summary.Objects[o.Kind()]++
	}
	return summary
}
