package command

import (
	"flag"
	"fmt"
	"slices"
	"strings"
)

const helpWidth = 80

func overview(all []command) string {
	var b strings.Builder
	b.WriteString("Usage: bivy COMMAND [options] [arguments]\n\n  Serverless functions on Nomad and Consul.\n\nCommands:\n")
	for _, c := range all {
		if !c.hidden && !strings.Contains(c.name, " ") {
			fmt.Fprintf(&b, "  %-18s%s\n", strings.Join(c.spellings(), ", "), c.synopsis)
		}
	}
	b.WriteString("\nRun `bivy COMMAND -h` for a command's options and an example.\n")
	b.WriteString("Run `bivy -autocomplete-install` to set up shell completion.")
	return b.String()
}

func (c command) help() string {
	f, _, _ := c.declare()
	var options strings.Builder
	f.VisitAll(func(option *flag.Flag) {
		placeholder, usage := flag.UnquoteUsage(option)
		if !slices.Contains([]string{"", "0", "0s", "false"}, option.DefValue) {
			usage += " Default: " + option.DefValue + "."
		}
		fmt.Fprintf(&options, "  %s\n%s", strings.TrimSpace("-"+option.Name+" "+strings.ToUpper(placeholder)), wrap(usage, "      "))
	})

	var b strings.Builder
	line := "Usage: bivy " + c.name
	if options.Len() > 0 {
		line += " [options]"
	}
	fmt.Fprintf(&b, "%s\n\n%s", strings.TrimSpace(line+" "+c.usage), wrap(c.synopsis+".", "  "))
	if c.details != "" {
		for paragraph := range strings.SplitSeq(c.details, "\n\n") {
			b.WriteString("\n" + wrap(paragraph, "  "))
		}
	}
	if options.Len() > 0 {
		b.WriteString("\nOptions:\n" + options.String())
	}
	b.WriteString("\nExample:\n  " + strings.ReplaceAll(c.example, "\n", "\n  "))
	return b.String()
}

// wrap fills indented lines with the words of text.
func wrap(text, indent string) string {
	var b strings.Builder
	line := ""
	for word := range strings.FieldsSeq(text) {
		if line != "" && len(indent)+len(line)+1+len(word) > helpWidth {
			b.WriteString(indent + line + "\n")
			line = ""
		}
		line = strings.TrimSpace(line + " " + word)
	}
	return b.String() + indent + line + "\n"
}
