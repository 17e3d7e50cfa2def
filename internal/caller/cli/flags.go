package cli

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
)

// seconds is a flag that takes 90, 1m30s or 7d.
type seconds struct {
	value int32
	given bool
}

func (s *seconds) Set(text string) error {
	if _, err := strconv.ParseFloat(text, 64); err == nil {
		text += "s"
	}
	if days, err := strconv.ParseUint(strings.TrimSuffix(text, "d"), 10, 16); err == nil {
		text = fmt.Sprint(24*days, "h")
	}
	duration, err := time.ParseDuration(text)
	if err != nil || duration < 0 || duration%time.Second != 0 {
		return errors.New("use whole seconds, such as 90, 90s, 1h30m or 7d")
	}
	if duration.Seconds() > math.MaxInt32 {
		return errors.New("that is too long")
	}
	s.value, s.given = int32(duration.Seconds()), true
	return nil
}

func (s *seconds) String() string {
	if s.value == 0 {
		return ""
	}
	return (time.Duration(s.value) * time.Second).String()
}

func (*seconds) Type() string { return "duration" }

func (s *seconds) pointer() *int32 {
	if !s.given {
		return nil
	}
	return &s.value
}

// deadline is seconds without 0, which the API would read as "use the default".
type deadline struct{ seconds }

func (d *deadline) Set(text string) error {
	if err := d.seconds.Set(text); err != nil || d.value > 0 {
		return err
	}
	return errors.New("it must be at least 1s")
}

// choice is a flag that takes one of a few words, in any case.
type choice[T ~string] struct {
	value   *T
	allowed []string
}

func addChoice[T ~string](command *cobra.Command, value *T, name, shorthand, usage string, allowed ...T) {
	flag := choice[T]{value: value}
	for _, word := range allowed {
		flag.allowed = append(flag.allowed, string(word))
	}
	command.Flags().VarP(flag, name, shorthand, usage)
	completeFlag(command, name, cobra.FixedCompletions(flag.allowed, cobra.ShellCompDirectiveNoFileComp))
}

func (c choice[T]) Set(text string) error {
	for _, word := range c.allowed {
		if strings.EqualFold(word, text) {
			*c.value = T(word)
			return nil
		}
	}
	return fmt.Errorf("use one of %s", strings.Join(c.allowed, ", "))
}

func (c choice[T]) String() string { return string(*c.value) }
func (c choice[T]) Type() string   { return strings.Join(c.allowed, "|") }
