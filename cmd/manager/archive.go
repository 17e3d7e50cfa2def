package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"time"

	// The kinds of store that archive.url can name.
	_ "gocloud.dev/blob/azureblob"
	_ "gocloud.dev/blob/gcsblob"
	_ "gocloud.dev/blob/s3blob"

	// The image has no certificate authorities of its own.
	_ "golang.org/x/crypto/x509roots/fallback"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/commandrun/commandrun/controllers/archive"
	"github.com/commandrun/commandrun/internal/manager/bucket"
)

// +kubebuilder:rbac:namespace=system,groups="",resources=namespaces,verbs=get

type archiveFlags struct {
	url                      string
	maxBytes, namespaceLimit resource.QuantityValue
	moveAfter                time.Duration
}

func (f *archiveFlags) addFlags() {
	f.maxBytes.Quantity, f.namespaceLimit.Quantity = resource.MustParse("2Gi"), resource.MustParse("100Gi")
	flag.StringVar(&f.url, "archive-url", "", "where full output and artifacts last: s3://BUCKET, gs://BUCKET or azblob://CONTAINER")
	flag.Var(&f.maxBytes, "archive-max-bytes", "how much the archive takes of each stream, and of a run's artifacts together")
	flag.Var(&f.namespaceLimit, "archive-namespace-limit", "how much it holds for one namespace")
	flag.DurationVar(&f.moveAfter, "archive-move-after", 5*time.Minute, "how long a status keeps long output that the archive can take over")
}

// openArchive names the installation by the UID of its namespace, which outlasts an uninstall and is no other cluster's.
func openArchive(ctx context.Context, live client.Reader, s *settings) (opened archive.Settings, err error) {
	flags := &s.archive
	opened = archive.Settings{MaxBytes: flags.maxBytes.Value(), NamespaceBytes: flags.namespaceLimit.Value(), MoveAfter: flags.moveAfter}
	switch {
	case flags.url == "":
		return opened, nil
	case !s.controllers.Streams:
		return opened, errors.New("an archive is read through the streams API, which is switched off")
	case opened.MaxBytes < 1 || opened.MaxBytes > bucket.MostBytes:
		return opened, fmt.Errorf("--archive-max-bytes must be from 1 to %dGi", bucket.MostBytes>>30)
	}
	var own corev1.Namespace
	if err = live.Get(ctx, client.ObjectKey{Name: s.namespace}, &own); err == nil {
		opened.Bucket, err = bucket.New(flags.url, string(own.UID))
	}
	return opened, err
}
