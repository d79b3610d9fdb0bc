// Package bench measures the built binary on a real cluster. Each benchmark is
// a test in a file of its own, with the build tag "bench". Run them with `make bench`.
package bench
