// Package redact hides secrets' values in text.
package redact

import (
	"cmp"
	"slices"
	"strings"
)

const marker = "[redacted]"

// Redactor knows the forms of some values. It is safe for concurrent use.
type Redactor struct {
	// forms is indexed by first byte, with the longest first. It is nil if there is nothing to hide.
	forms *[256][]string
}

// New returns a Redactor that hides values.
func New(values ...string) Redactor {
	var all []string
	for _, value := range values {
		all = append(all, formsOf(value)...)
	}
	if len(all) == 0 {
		return Redactor{}
	}
	slices.SortFunc(all, longestFirst)
	r := Redactor{forms: new([256][]string)}
	for _, form := range slices.Compact(all) {
		r.forms[form[0]] = append(r.forms[form[0]], form)
	}
	return r
}

// Text redacts a whole text.
func (r Redactor) Text(text string) string {
	return (&Stream{Redactor: r}).replace(text, false)
}

// Excerpt redacts a text that was cut out of a longer one, perhaps through a value at either end.
func (r Redactor) Excerpt(text string) string {
	if r.forms == nil {
		return text
	}
	from, to := 0, len(text)
	for _, form := range slices.Concat(r.forms[:]...) {
		for n := minPart; n < len(form) && n <= len(text); n++ {
			if strings.HasPrefix(text, form[len(form)-n:]) {
				from = max(from, n)
			}
			if strings.HasSuffix(text, form[:n]) {
				to = min(to, len(text)-n)
			}
		}
	}
	// As forms of their own, the parts share a marker with any value that overlaps them.
	forms := *r.forms
	for _, part := range []string{text[:from], text[to:]} {
		if part != "" {
			forms[part[0]] = slices.SortedFunc(slices.Values(append([]string{part}, forms[part[0]]...)), longestFirst)
		}
	}
	return Redactor{&forms}.Text(text)
}

func longestFirst(a, b string) int { return cmp.Or(cmp.Compare(len(b), len(a)), cmp.Compare(a, b)) }

// match returns the length of the longest form that text starts with, or that more text could make it start with one.
func (r Redactor) match(text string, more bool) (length int, undecided bool) {
	for _, form := range r.forms[text[0]] {
		if strings.HasPrefix(text, form) {
			return len(form), false
		}
		if more && strings.HasPrefix(form, text) {
			return 0, true
		}
	}
	return 0, false
}

// Stream redacts text that comes in pieces. The result does not depend on how it was split.
type Stream struct {
	Redactor Redactor
	// held may be the start of a form. Its first hidden bytes end another, whose marker is out already.
	held   string
	hidden int
}

// Next takes a piece, and returns what is safe to pass on.
func (s *Stream) Next(piece string) string { return s.replace(piece, true) }

// End returns what was held back.
func (s *Stream) End() string { return s.replace("", false) }

func (s *Stream) replace(piece string, more bool) string {
	if s.Redactor.forms == nil {
		return piece
	}
	var out strings.Builder
	text, hiddenUntil, i := s.held+piece, s.hidden, 0
	for ; i < len(text); i++ {
		length, undecided := s.Redactor.match(text[i:], more)
		if undecided {
			break
		}
		switch {
		case i < hiddenUntil: // values that overlap share a marker
		case length > 0:
			out.WriteString(marker)
		default:
			out.WriteByte(text[i])
		}
		hiddenUntil = max(hiddenUntil, i+length)
	}
	s.held, s.hidden = text[i:], max(0, hiddenUntil-i)
	return out.String()
}
