package command

import "slices"

// aliases holds the short names of nouns.
var aliases = map[string]string{"environment": "env", "package": "pkg", "function": "fn"}

// commands lists every command, in the order of the overview.
func commands() []command {
	return slices.Concat(
		[]command{
			initCommand,
			devCommand,
			serverCommand,
			installCommand,
			uninstallCommand,
			doctorCommand,
			validateCommand,
			fmtCommand,
			planCommand,
			applyCommand,
			destroyCommand,
			invokeCommand,
			logsCommand,
			statusCommand,
		},
		environmentNoun.commands(),
		packageNoun.commands(),
		functionNoun.commands(),
		routeNoun.commands(),
		timerNoun.commands(),
		queueNoun.commands(),
		watchNoun.commands(),
		invocationCommands(),
		snapshotCommands(),
		[]command{versionCommand, workerCommand, buildTaskCommand},
	)
}
