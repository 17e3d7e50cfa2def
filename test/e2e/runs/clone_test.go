//go:build e2e

package runs_test

import (
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"

	"github.com/commandrun/commandrun/api/v1alpha1"
	"github.com/commandrun/commandrun/test/kit"
)

var _ = Describe("a clone", Label("clone"), func() {
	DescribeTable("has every kept file as its source does",
		func(spec, change string) {
			ns := cluster.NewNamespace(v1alpha1.AllowRootLabel + "=true")
			source := ns.Workspace(kit.Parse[v1alpha1.CommandWorkspaceSpec](spec))
			Expect(ns.Run(kit.In(source, "set -e; git init -q .; echo a >~/a; truncate -s 5G holes; "+change))).To(kit.Print(""))
			const describe = "id -u; pwd; find /workspace ~ /usr/local /usr/share/git-core -mindepth 1 -not -type d -printf '%p %U %m %n %b %s %l\\n' | sort | cksum; git status --short"
			clone := ns.Workspace(v1alpha1.CommandWorkspaceSpec{CloneFrom: v1alpha1.ObjectName(source.Name)})
			Expect(ns.Run(kit.In(clone, describe))).To(kit.Print(ns.Run(kit.In(source, describe)).Status.Stdout.Text))
		},
		Entry("as the default user", `{image: "debian:12"}`, "chmod -R a-w .git/hooks"),
		Entry("as root, with a volume, other owners and files of the image removed",
			`{image: "debian:12", runAs: root, workingDir: /workspace, storage: {size: 1Gi}, keepPaths: [/usr/local, /usr/share/git-core, /root]}`,
			"rm -r /usr/share/git-core/templates/hooks; install -m 4750 -o nobody /bin/true /usr/local/bin/mine"),
	)
})
