package "go-example" {
  environment = "go"
  source      = "."
}

function "go-hello" {
  package = "go-example"
}

function "go-goodbye" {
  package    = "go-example"
  entrypoint = "Goodbye"
}

route "go-hello" {
  path     = "/go"
  function = "go-hello"
}

route "go-goodbye" {
  path     = "/go/goodbye"
  function = "go-goodbye"
}
