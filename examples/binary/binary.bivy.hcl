function "binary-example" {
  environment = "binary"
  source      = "."
  entrypoint  = "greet.sh"
}

route "binary-example" {
  path     = "/binary"
  function = "binary-example"
}
