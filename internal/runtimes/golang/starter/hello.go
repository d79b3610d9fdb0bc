// Package hello greets the caller: curl "http://127.0.0.1:4688/hello?name=Ada"
package hello

import (
	"fmt"
	"net/http"
)

// Handler answers one call. What is printed goes to the function's log.
func Handler(w http.ResponseWriter, r *http.Request) {
	name := r.URL.Query().Get("name")
	if name == "" {
		name = "world"
	}
	fmt.Println("greeting", name)
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	fmt.Fprintf(w, "Hello, %s!\n", name)
}
