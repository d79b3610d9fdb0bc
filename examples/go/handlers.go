// Package greeter holds two functions that share one build.
package greeter

import (
	"cmp"
	"fmt"
	"net/http"
)

// Handler is the default entrypoint: curl "http://127.0.0.1:4688/go?name=Ada".
func Handler(w http.ResponseWriter, r *http.Request) { greet(w, r, "Hello") }

// Goodbye answers /go/goodbye.
func Goodbye(w http.ResponseWriter, r *http.Request) { greet(w, r, "Goodbye") }

func greet(w http.ResponseWriter, r *http.Request, greeting string) {
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	fmt.Fprintf(w, "%s, %s!\n", greeting, cmp.Or(r.FormValue("name"), "world"))
}
