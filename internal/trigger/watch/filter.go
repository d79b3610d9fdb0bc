package watch

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/hashicorp/go-bexpr"
)

// filter matches JSON objects. The zero value matches all.
type filter struct{ evaluator *bexpr.Evaluator }

func newFilter(expression string) (f filter, err error) {
	if expression != "" {
		f.evaluator, err = bexpr.CreateEvaluator(expression, bexpr.WithHookFn(nullAsEmpty))
	}
	return f, err
}

// nullAsEmpty restores what JSON lost: Nomad filters Go values, where a null is a map or list with nothing in it.
func nullAsEmpty(v reflect.Value) reflect.Value {
	if !v.IsValid() || v.Kind() == reflect.Interface && v.IsNil() {
		return reflect.ValueOf(map[string]any(nil))
	}
	return v
}

func (f filter) matches(body []byte) (matched bool, err error) {
	if f.evaluator == nil {
		return true, nil
	}
	// go-bexpr panics on some values, such as a null in a list.
	defer func() {
		if cause := recover(); cause != nil {
			matched, err = false, fmt.Errorf("%v", cause)
		}
	}()
	var object any
	if err := exactDecoder(body).Decode(&object); err != nil {
		return false, err
	}
	matched, err = f.evaluator.Evaluate(object)
	return matched && err == nil, err
}

// exactDecoder keeps Nomad's nanosecond times, which a float64 would round.
func exactDecoder(data []byte) *json.Decoder {
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	return decoder
}
