package command

func invocationCommands() []command { return nil }
