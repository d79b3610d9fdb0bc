package command

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/bivyfn/bivy/api"
	"github.com/bivyfn/bivy/internal/hcltext"
)

// settings declares the flags of create and update. Each flag that is given
// becomes an edit, so that an update touches nothing else and can be repeated
// on a fresh copy after a conflict.
type settings[T api.Object] struct {
	flags *flagSet
	edits []func(T)
}

// setting declares a flag whose parsed value goes into one field.
func setting[T api.Object, V any](s *settings[T], name, usage string, parse func(string) (V, error), field func(T) *V) {
	s.flags.Func(name, usage, func(text string) error {
		value, err := parse(text)
		s.edits = append(s.edits, func(o T) { *field(o) = value })
		return err
	})
}

func (s *settings[T]) text(name, usage string, field func(T) *string) {
	setting(s, name, usage, func(text string) (string, error) { return text, nil }, field)
}

// number refuses values below least, since a zero would silently become the default.
func (s *settings[T]) number(name, usage string, least int, field func(T) *int) {
	setting(s, name, usage, func(text string) (int, error) { return parseNumber(text, least) }, field)
}

func parseNumber(text string, least int) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < least {
		return 0, fmt.Errorf("must be a whole number of at least %d", least)
	}
	return n, nil
}

// parseOptionalNumber is for a field in which nil, not zero, stands for the default.
func parseOptionalNumber(text string) (*int, error) {
	n, err := parseNumber(text, 0)
	return &n, err
}

func sizeFlag(text string) (int64, error) {
	if size, ok := hcltext.ParseSize(text); ok {
		return size, nil
	}
	return 0, errors.New("must be a size above zero with no comma, such as 32MiB or 1.5MB")
}

func (s *settings[T]) duration(name, usage string, field func(T) *api.Duration) {
	setting(s, name, usage, func(text string) (d api.Duration, err error) {
		if err = d.UnmarshalText([]byte(text)); err == nil && d <= 0 {
			err = errors.New("must be above zero")
		}
		return d, err
	}, field)
}

func (s *settings[T]) toggle(name, usage string, field func(T) *bool) {
	s.flags.BoolFunc(name, usage, func(text string) error {
		value, err := strconv.ParseBool(text)
		s.edits = append(s.edits, func(o T) { *field(o) = value })
		return err
	})
}

// list declares a flag whose values together replace a list.
func (s *settings[T]) list(name, usage string, split func(string) []string, field func(T) *[]string) {
	var values []string
	s.flags.Func(name, usage+` May be repeated; "" clears it.`, func(text string) error {
		if text != "" {
			values = append(values, split(text)...)
		}
		s.edits = append(s.edits, func(o T) { *field(o) = append([]string(nil), values...) })
		return nil
	})
}

func byComma(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return r == ',' || r == ' ' })
}

// target declares the flags that say which function a trigger calls.
func (s *settings[T]) target(field func(T) *api.FunctionReference) {
	setting(s, "function", "The function to call, as `name` or name@version.", api.ParseFunctionReference, field)
	setting(s, "split", "Share calls by `weights`, as in checkout@3=90,checkout@4=10.", parseSplit, field)
}

func parseSplit(text string) (split api.FunctionReference, err error) {
	for part := range strings.SplitSeq(text, ",") {
		target, number, _ := strings.Cut(strings.TrimSpace(part), "=")
		weight, err := parseNumber(number, 0)
		if err != nil {
			return split, fmt.Errorf("the weight of %q %w", target, err)
		}
		ref, err := api.ParseFunctionReference(target)
		if err != nil {
			return split, err
		}
		split.Split = append(split.Split, api.FunctionShare{Name: ref.Name, Version: ref.Version, Weight: weight})
	}
	return split, nil
}
