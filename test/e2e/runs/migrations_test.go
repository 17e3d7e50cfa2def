//go:build e2e

package runs_test

import (
	"fmt"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	. "github.com/onsi/ginkgo/v2"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/commandrun/commandrun/test/images"
	"github.com/commandrun/commandrun/test/kit"
)

const postgres = "debian-postgresql:12"

// shopImage serves the column that its own migration adds. That notes each attempt, and takes long enough for
// requests to reach its pod if they could.
func shopImage(version int, statement string) string {
	GinkgoHelper()
	tag := fmt.Sprintf("localhost/shop:%d", version)
	Expect(images.Derive(tag, postgres,
		v1.Config{User: "1000", WorkingDir: "/app", Env: []string{"PATH=/usr/lib/postgresql/15/bin:/usr/bin:/bin"}, Entrypoint: []string{"/app/serve"}},
		images.Entry{Path: "/app/serve", Mode: 0o755, Content: "#!/bin/sh\ntrap exit TERM\nbusybox httpd -f -p 8080 -h /app & wait"},
		images.Entry{Path: "/app/cgi-bin/orders", Mode: 0o755, Content: fmt.Sprintf(
			"#!/bin/sh\npsql -qc 'select c%d from orders' >/dev/null || printf 'Status: 500 No schema\\r\\n'\nprintf 'Content-Type: text/plain\\r\\n\\r\\nv%[1]d\\n'", version)},
		images.Entry{Path: "/app/migrate", Mode: 0o755, Content: fmt.Sprintf(
			"#!/bin/sh -e\npsql -qc 'insert into attempts values (%d)'\nsleep 3\npsql -qc '%s'", version, statement)},
	)).To(Succeed())
	return tag
}

var _ = It("migrates PostgreSQL once for each release of the manual's chart, for someone with the edit role", Label("migrations"), func() {
	Expect(kit.Program(kit.InRepository("hack/cluster.sh"), "debian", strings.TrimSuffix(postgres, ":12"), "postgresql", "busybox")).Error().NotTo(HaveOccurred())
	first, second := shopImage(1, "create table orders (c1 int)"), shopImage(2, "alter table orders add c2 int")
	broken := shopImage(3, "alter table absent add c3 int")
	shop := cluster.NewNamespace()
	kit.Add(shop, &rbacv1.RoleBinding{RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: "edit"}, Subjects: []rbacv1.Subject{{Kind: "User", Name: "developer"}}})

	By("starting a database that only the application's pods can reach")
	database := shop.StartPod(&corev1.Pod{Labels: map[string]string{"app": "database"}, Spec: kit.Parse[corev1.PodSpec](`
containers:
  - name: postgres
    image: ` + postgres + `
    env: [{name: PATH, value: "/usr/lib/postgresql/15/bin:/usr/bin:/bin"}, {name: PGDATA, value: /tmp/data}]
    command: [setpriv, --reuid, postgres, --regid, postgres, --clear-groups, sh, -ec]
    args: ["echo correct-horse >/tmp/password; initdb --no-sync --pwfile /tmp/password; echo host all all all scram-sha-256 >>$PGDATA/pg_hba.conf; exec postgres -h '*' -k /tmp -F"]`)})
	query := func(statement string) (string, error) {
		return kit.Program("kubectl", "exec", "--namespace", shop.Name, database.Name, "--", "psql", "-h", "/tmp", "-U", "postgres", "-Atc", statement)
	}
	Eventually(query).WithArguments("create table attempts (version int, id serial)").WithPolling(kit.Unhurried).ShouldNot(BeEmpty())
	kit.Add(shop, &networkingv1.NetworkPolicy{Spec: kit.Parse[networkingv1.NetworkPolicySpec](
		"{podSelector: {matchLabels: {app: database}}, ingress: [{from: [{podSelector: {matchLabels: {app: shop}}}]}]}")})
	kit.Add(shop, &corev1.Secret{
		Name:       "shop-database",
		StringData: map[string]string{"PGHOST": database.Status.PodIP, "PGUSER": "postgres", "PGPASSWORD": "correct-horse"},
	})
	helm := func(arguments ...string) error {
		_, err := kit.Program("helm", append(arguments, "--namespace", shop.Name, "--kube-as-user", "developer", "--wait")...)
		return err
	}
	upgrade := func(image string, timeout time.Duration) error {
		return helm("upgrade", "--install", "shop", kit.InRepository("examples/migrations"), "--timeout", timeout.String(),
			"--set", "image="+image+",readinessPath=/cgi-bin/orders")
	}
	attempts := func() (string, error) {
		return query("select string_agg(version::text, ' ' order by id) from attempts")
	}

	Expect(upgrade(first, time.Minute)).To(Succeed(), func() string {
		results, _ := kit.Program("kubectl-cmdrun", "list", "--namespace", shop.Name, "--output", "yaml")
		return results
	})
	Expect(attempts()).To(Equal("1\n"))
	const request = "curl -fsS -m 10 http://shop/cgi-bin/orders"
	visitor := shop.StartPod(&corev1.Pod{Spec: corev1.PodSpec{Containers: []corev1.Container{{
		Name: "visitor", Image: kit.Debian, Command: []string{"bash", "-c", "until " + request + "; do sleep 0.1; done; while sleep 0.1; do " + request + " || echo FAILED; done"},
	}}}})
	answers := func() (string, error) { return kit.Program("kubectl", "logs", "--namespace", shop.Name, visitor.Name) }
	Eventually(answers).WithPolling(kit.Unhurried).Should(HaveSuffix("v1\n"))

	By("upgrading, and again with nothing changed")
	Expect(upgrade(second, 2*time.Minute)).To(Succeed())
	Expect(upgrade(second, 2*time.Minute)).To(Succeed())
	Expect(attempts()).To(Equal("1 2\n"))

	By("failing a migration")
	Expect(upgrade(broken, 25*time.Second)).To(MatchError(MatchRegexp("CommandRun.*shop-migrate-.*(Failed|exited with code)")))
	Expect(kit.Program("helm", "status", "shop", "--namespace", shop.Name)).To(ContainSubstring("STATUS: failed"))

	By("rolling back, and then to the first release")
	Expect(helm("rollback", "shop", "3")).To(Succeed())
	Expect(helm("rollback", "shop", "1")).To(Succeed())
	Eventually(answers).WithPolling(kit.Unhurried).Should(HaveSuffix(strings.Repeat("v1\n", 40)))
	Expect(attempts()).To(Equal("1 2 3\n"))
	Expect(answers()).To(And(ContainSubstring("v2"), Not(MatchRegexp("FAILED|v3"))))

	By("reading the history")
	plugin := func(verb string, arguments ...string) (string, error) {
		return kit.Program("kubectl-cmdrun", append([]string{verb, "--namespace", shop.Name, "--as", "developer"}, arguments...)...)
	}
	Expect(plugin("run", "--from", "deployment/shop", "-c", "psql -Atc 'select count(*) from attempts'; echo $PGPASSWORD $PWD")).To(Equal("3\n*** /app\n"))
	Expect(plugin("list", "--from", "deploy/shop")).To(MatchRegexp(`^NAME.*\n(shop-migrate.* Completed .*\n){2}shop-migrate.* NonZeroExit .*\nrun-.* developer .* Completed .*\n$`))
})
