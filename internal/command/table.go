package command

// aliases holds the short names of nouns.
var aliases = map[string]string{"environment": "env", "package": "pkg", "function": "fn"}

// commands lists every command, in the order of the overview.
func commands() []command {
	all := []command{
		versionCommand,
	}
	return all
}
