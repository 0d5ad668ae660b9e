package main

import (
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/spf13/cobra"
)

func wantsJSON(cmd *cobra.Command) bool { return cmd.Flag("json").Value.String() == "true" }

func jsonEncoder(cmd *cobra.Command) *json.Encoder {
	encoder := json.NewEncoder(cmd.OutOrStdout())
	encoder.SetEscapeHTML(false)
	return encoder
}

func printJSON[T any](cmd *cobra.Command, result T) error {
	encoder := jsonEncoder(cmd)
	encoder.SetIndent("", "  ")
	return encoder.Encode(result)
}

// printResult prints a result as JSON, or else the sentence that tells it.
func printResult[T any](cmd *cobra.Command, result T, sentence string) error {
	if wantsJSON(cmd) {
		return printJSON(cmd, result)
	}
	return printLine(cmd, sentence)
}

func printLine(cmd *cobra.Command, line string) error {
	_, err := fmt.Fprintln(cmd.OutOrStdout(), oneLine(line))
	return err
}

// printList prints rows as a JSON array, which is never null, or else as a table.
func printList[T any](cmd *cobra.Command, rows []T, header []string, cells func(T) []string) error {
	if wantsJSON(cmd) {
		return printJSON(cmd, append([]T{}, rows...))
	}
	lines := [][]string{header}
	for _, row := range rows {
		lines = append(lines, cells(row))
	}
	_, err := io.WriteString(cmd.OutOrStdout(), layOut(lines))
	return err
}

// layOut draws a table whose first line is its header.
func layOut(lines [][]string) string {
	widths := make([]int, len(lines[0]))
	for _, line := range lines {
		for i, cell := range line {
			widths[i] = max(widths[i], utf8.RuneCountInString(cell))
		}
	}
	text := tableLine(widths, lines[0]) + "\n" + tableRule(widths) + "\n"
	for _, line := range lines[1:] {
		text += tableLine(widths, line) + "\n"
	}
	return text
}

func tableLine(widths []int, cells []string) string {
	padded := make([]string, len(cells))
	for i, cell := range cells {
		padded[i] = fmt.Sprintf("%-*s", widths[i], oneLine(cell))
	}
	return strings.TrimRight(strings.Join(padded, " | "), " ")
}

func tableRule(widths []int) string {
	dashes := make([]string, len(widths))
	for i, width := range widths {
		dashes[i] = strings.Repeat("-", width)
	}
	return strings.Join(dashes, "-+-")
}

// oneLine keeps text that comes from other hosts from breaking a table, or steering the terminal.
func oneLine(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

func yesOrNo(answer bool) string {
	if answer {
		return "yes"
	}
	return "no"
}

// stepPrinter prints progress, each step with the time since now.
func stepPrinter(cmd *cobra.Command) func(string) {
	start := time.Now()
	return func(step string) { cmd.PrintErrf("%7.3fs  %s\n", time.Since(start).Seconds(), oneLine(step)) }
}
