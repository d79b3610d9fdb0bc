package jobspecs

import (
	"errors"

	"github.com/bivyfn/bivy/api"
)

var errUnfinished = errors.New("reading specs is not implemented yet")

// Diagnostics is every mistake found in a set of specs.
type Diagnostics struct{}

func (*Diagnostics) Error() string { return errUnfinished.Error() }

// Load reads and checks specs.
func Load(Options) (*Project, error) { return nil, errUnfinished }

// Files lists the spec files that paths stand for.
func Files(paths []string) ([]string, error) { return nil, errUnfinished }

// Format returns a spec in canonical form.
func Format(filename string, src []byte) ([]byte, error) { return nil, errUnfinished }

// Explain shows err at the place in the specs that it is about.
func (p *Project) Explain(key api.Key, err error) error { return err }
