package rpc

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"reflect"
	"strconv"
	"strings"
	"time"
)

// Body, as a field of a PUT's In, is the request's body. It is streamed, so the handler must bound it.
type Body struct {
	io.Reader
	Size int64
}

// encodeParams returns the path with its wildcards filled in, and the query.
func encodeParams(path string, in any) (target string, body Body) {
	query := url.Values{}
	for field, value := range reflect.ValueOf(in).Fields() {
		name := field.Tag.Get("param")
		switch wildcard := "{" + name + "}"; {
		case name == "":
			body = value.Interface().(Body)
		case strings.Contains(path, wildcard):
			path = strings.Replace(path, wildcard, url.PathEscape(value.String()), 1)
		case !value.IsZero():
			query.Set(name, fmt.Sprint(reflect.Indirect(value)))
		}
	}
	if len(query) > 0 {
		path += "?" + query.Encode()
	}
	return path, body
}

// decodeParams fills the struct that in points to. It ignores unknown parameters, which a newer release may send.
func decodeParams(r *http.Request, in any) error {
	query := r.URL.Query()
	for field, value := range reflect.ValueOf(in).Elem().Fields() {
		name := field.Tag.Get("param")
		if name == "" {
			value.Set(reflect.ValueOf(Body{r.Body, r.ContentLength}))
		} else if text := cmp.Or(r.PathValue(name), query.Get(name)); text != "" && parseParam(text, value) != nil {
			return fmt.Errorf("%s cannot be %.40q", name, text)
		}
	}
	return nil
}

// parseParam also takes a pointer, which tells a parameter that is zero from one that is missing.
func parseParam(text string, field reflect.Value) (err error) {
	if field.Kind() == reflect.Pointer {
		field.Set(reflect.New(field.Type().Elem()))
		field = field.Elem()
	}
	switch to := field.Addr().Interface().(type) {
	case *string:
		*to = text
	case *bool:
		*to, err = strconv.ParseBool(text)
	case *uint64:
		*to, err = strconv.ParseUint(text, 10, 64)
	case *time.Duration:
		*to, err = time.ParseDuration(text)
	default:
		panic("rpc: a parameter cannot be a " + field.Type().String())
	}
	return err
}
