function "node-example" {
  environment = "node"
  source      = "."
}

route "node-example" {
  path     = "/node"
  function = "node-example"
}
