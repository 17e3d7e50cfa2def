package client

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/internal/wire/streamapi"
)

// CanAttach returns why a run with this spec and these options could not be attached, or nil. The caller may lack
// the right, the streams API may be off, or the workspace may have the agent of an earlier release.
func (c *Client) CanAttach(ctx context.Context, spec v1alpha1.CommandRunSpec, opts ...Option) error {
	query := url.Values{streamapi.ParamCheck: {"true"}, streamapi.ParamWorkspace: {string(spec.WorkspaceName)}}
	to := target{resource: runsResource, name: cmp.Or(collect(opts).name, "run"), subresource: "attach", query: query}
	patience := min(requestPatience, cmp.Or(time.Duration(spec.StartTimeoutSeconds)*time.Second, requestPatience))
	_, err := retry(ctx, c, patience, func() ([]byte, error) {
		ctx, cancel := context.WithTimeout(ctx, c.requestTimeout)
		defer cancel()
		return c.sendOnce(ctx, http.MethodGet, to, nil)
	})
	return err
}

// ChooseInput returns spec with input: Stream if it can. Otherwise it stores what readAll returns as its stdin,
// which need not read past v1alpha1.MaxInputBytes. Start does this by itself for WithInput.
func (c *Client) ChooseInput(ctx context.Context, spec v1alpha1.CommandRunSpec, readAll func() (string, error), opts ...Option,
) (v1alpha1.CommandRunSpec, error) {
	obstacle := c.whyNotStream(ctx, spec, opts)
	if obstacle == nil {
		spec.Input = v1alpha1.InputStream
		return spec, nil
	}
	err := context.Cause(ctx)
	if err == nil {
		spec.Stdin, err = readAll()
	}
	if err != nil {
		return spec, err
	}
	if err := checkInput(&spec); err != nil {
		return spec, fmt.Errorf("%w; the input cannot be streamed, because %w", err, obstacle)
	}
	return spec, nil
}

func (c *Client) whyNotStream(ctx context.Context, spec v1alpha1.CommandRunSpec, opts []Option) error {
	switch chosen := collect(opts); {
	case chosen.dryRun:
		return errors.New("this is a dry run")
	case chosen.name != "":
		// Stored input is part of what a name stands for, and must be compared.
		if existing, err := c.Get(ctx, chosen.name); err == nil && existing.Spec.Input == "" {
			return fmt.Errorf("run %s exists already, and takes none", chosen.name)
		}
	}
	return c.CanAttach(ctx, spec, opts...)
}

// prepare returns the run to create, once it is known that the options can be honoured.
func (c *Client) prepare(ctx context.Context, spec v1alpha1.CommandRunSpec, opts []Option) (_ *v1alpha1.CommandRun, err error) {
	chosen := collect(opts)
	if chosen.input != nil && spec.Stdin != "" {
		return nil, errors.New("give spec.Stdin or an input to read, not both")
	}
	if !chosen.dryRun && (chosen.terminal != nil || (spec.Output.IsUnmasked() && chosen.wantsEveryByte())) {
		if err := c.CanAttach(ctx, spec, opts...); err != nil {
			return nil, fmt.Errorf("a terminal and unmasked output need an attachment: %w", err)
		}
	}
	if chosen.input != nil && chosen.terminal == nil && spec.Input == "" {
		spec, err = c.ChooseInput(ctx, spec, func() (string, error) {
			text, err := io.ReadAll(io.LimitReader(chosen.input, v1alpha1.MaxInputBytes+1))
			return string(text), err
		}, opts...)
	}
	if err != nil {
		return nil, err
	}
	return NewRun(spec, opts...)
}
