package command

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/bivyfn/bivy/internal/spelling"
)

// otherCommands and otherVerbs hold other tools' words, which are too far off for didYouMean.
var (
	otherCommands = map[string]string{
		"deploy": "apply", "push": "apply", "publish": "apply", "spec": "apply", "build": "apply",
		"up": "dev", "start": "dev", "serve": "dev", "local": "dev", "agent": "server",
		"new": "init", "diff": "plan", "preview": "plan", "check": "validate", "lint": "validate", "format": "fmt",
		"undeploy": "destroy", "down": "destroy", "run": "invoke", "call": "invoke", "exec": "invoke", "test": "invoke",
		"tail": "logs", "ps": "status", "pods": "status", "backup": "snapshot save",
		"cron": "timer", "schedule": "timer", "mqt": "queue", "mqtrigger": "queue", "httptrigger": "route",
	}
	otherVerbs = map[string]string{
		"ls": "list", "show": "get", "describe": "get", "info": "get", "inspect": "get", "add": "create", "new": "create",
		"edit": "update", "set": "update", "rm": "delete", "del": "delete", "remove": "delete",
		"revert": "rollback", "undo": "rollback", "history": "versions", "build": "rebuild",
	}
)

// suggestCommand gives the end of a message about an unknown first word, or "".
func suggestCommand(typed string, all []command) string {
	word := strings.ToLower(typed)
	if meant := otherCommands[word]; meant != "" {
		return suggestion(meant)
	}
	var firstWords, withVerb []string
	for _, c := range all {
		if noun, verb, nested := strings.Cut(c.name, " "); !nested && !c.hidden {
			firstWords = append(firstWords, c.spellings()...)
		} else if verb == cmp.Or(otherVerbs[word], word) {
			if withVerb = append(withVerb, c.name); noun == "function" {
				return suggestion(c.name)
			}
		}
	}
	if near := didYouMean(typed, firstWords); near != "" || len(withVerb) == 0 {
		return near
	}
	return suggestion(withVerb[0])
}

// suggestVerb is suggestCommand for the word after a noun, which may be a command of its own.
func suggestVerb(typed string, verbs []string) string {
	word := strings.ToLower(typed)
	if slices.Contains(verbs, otherVerbs[word]) {
		return suggestion(otherVerbs[word])
	}
	if meant := cmp.Or(otherCommands[word], word); slices.Contains([]string{"apply", "invoke", "logs", "status"}, meant) {
		return suggestion("bivy " + meant)
	}
	return didYouMean(typed, verbs)
}

// didYouMean gives the end of a message that suggests the nearest choice, or "".
func didYouMean(typed string, choices []string) string {
	if nearest := spelling.Nearest(typed, choices, 2); nearest != "" {
		return suggestion(nearest)
	}
	return ""
}

func suggestion(meant string) string { return fmt.Sprintf("; did you mean %q?", meant) }
