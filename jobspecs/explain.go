package jobspecs

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"

	"github.com/bivyfn/bivy/api"
)

// origin is where an object was written. Fields are named as in api.FieldError.
type origin struct {
	block  hcl.Range
	fields map[string]hcl.Range
	// failed holds fields that could not be read, about which Validate has nothing to add.
	failed map[string]bool
	// hints holds a "did you mean" for a field, should Validate refuse it.
	hints map[string]string
}

func newOrigin(block hcl.Range) *origin {
	return &origin{block, map[string]hcl.Range{}, map[string]bool{}, map[string]string{}}
}

// locate finds a field, or else the nearest thing that holds it.
func (o *origin) locate(field string) (at hcl.Range, failed bool) {
	for {
		if at, ok := o.fields[field]; ok || o.failed[field] {
			return at, o.failed[field]
		}
		dot := strings.LastIndexByte(field, '.')
		if dot < 0 {
			return o.block, false
		}
		field = field[:dot]
	}
}

// addInvalid reports whether err held api.FieldErrors.
func (d *Diagnostics) addInvalid(key api.Key, o *origin, err error) bool {
	fields, ok := errors.AsType[api.FieldErrors](err)
	for _, f := range fields {
		if at, failed := o.locate(f.Field); !failed {
			d.addf(at, "%s %.80q: %s: %s.%s", key.Kind, key.Name, f.Field, f.Message, o.hints[f.Field])
		}
	}
	return ok
}

// Explain shows err at the place in the specs that it is about. key is one of
// Objects, or one of External that turned out not to exist. The result wraps err.
func (p *Project) Explain(key api.Key, err error) error {
	if err == nil {
		return nil
	}
	report := &Diagnostics{sources: p.sources, cause: err}
	if o := p.origins[key]; o != nil {
		p.explainObject(report, key, o)
	} else {
		for _, object := range p.Objects {
			if slices.Contains(object.References(), key) {
				p.explainMissing(report, p.origins[api.KeyOf(object)], key)
			}
		}
	}
	if len(report.mistakes) == 0 {
		return err
	}
	return report
}

func (p *Project) explainObject(report *Diagnostics, key api.Key, o *origin) {
	if report.addInvalid(key, o, report.cause) {
		return
	}
	i := slices.IndexFunc(p.Objects, func(object api.Object) bool { return api.KeyOf(object) == key })
	for _, ref := range p.Objects[i].References() {
		// The error has a field for the object that was refused, but names what is missing only in its text.
		named := strings.Contains(report.cause.Error(), fmt.Sprintf("%s %q", ref.Kind, ref.Name))
		if named && slices.Contains(p.External, ref) {
			p.explainMissing(report, o, ref)
			return
		}
	}
	report.addf(o.block, "%v", report.cause)
}

func (p *Project) explainMissing(report *Diagnostics, referrer *origin, missing api.Key) {
	if len(report.mistakes) >= maxShown {
		return
	}
	var names []string
	if missing.Kind == api.KindEnvironment {
		names = api.Languages()
	}
	for _, object := range p.Objects {
		if object.Kind() == missing.Kind {
			names = append(names, object.Meta().Name)
		}
	}
	// A reference is written in the attribute that is named after its kind.
	at, _ := referrer.locate(string(missing.Kind))
	report.addf(at, "%s.%s", strings.TrimSuffix(report.cause.Error(), "."), didYouMean(missing.Name, names))
}
