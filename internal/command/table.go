package command

import (
	"slices"

	"github.com/bivyfn/bivy/api"
)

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
		nounCommands(),
		invocationCommands(),
		snapshotCommands(),
		[]command{versionCommand, workerCommand, buildTaskCommand},
	)
}

// nouns holds the kinds whose columns and help are written out. Any other gets derivedNoun.
var nouns = map[api.Kind]func() []command{
	api.KindEnvironment: environmentNoun.commands,
	api.KindPackage:     packageNoun.commands,
	api.KindFunction:    functionNoun.commands,
	api.KindRoute:       routeNoun.commands,
	api.KindTimer:       timerNoun.commands,
	api.KindQueue:       queueNoun.commands,
	api.KindWatch:       watchNoun.commands,
}

func nounCommands() (all []command) {
	for _, kind := range api.Kinds() {
		if commands, ok := nouns[kind]; ok {
			all = append(all, commands()...)
		} else {
			all = append(all, derivedNoun(kind).commands()...)
		}
	}
	return all
}
