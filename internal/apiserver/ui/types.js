// The parts of the API's replies that the dashboard reads. Only the type checker loads this file.

/**
 * @typedef {{namespace: string, name: string}} Name
 * @typedef {Name & {kind: string}} Key
 * @typedef {Name & {updated_at: string}} Metadata
 * @typedef {{time: string, message: string}} Failure
 * @typedef {Failure & {status: number, request_id: string}} FailedCall
 *
 * @typedef {{calls: number, errors: number, cold_starts: number, p50_ms: number, p99_ms: number}} Summary
 * @typedef {Summary & {time: string}} Point
 * @typedef {Summary & Name & {last_failed_call?: FailedCall}} FunctionTraffic
 * @typedef {{series: Point[], total: Summary, functions?: FunctionTraffic[], problems?: string[]}} Traffic
 *
 * @typedef {{min: number, max: number, concurrency: number, idle_timeout: string}} Scaling
 * @typedef {{package: string, entrypoint?: string, timeout: string, scaling: Scaling}} FunctionSpec
 * @typedef {{number: number, environment: string, created_at: string, state: string, error?: string}} Version
 * @typedef {{metadata: Metadata, spec: FunctionSpec, status?: {live: number, versions?: Version[]}}} Func
 * @typedef {{id: string, version: number, allocation_id: string, address: string, state: string, started_at: string}} Instance
 * @typedef {{function: Func, triggers: Key[], build: string, build_error?: string, instances: Instance[] | null,
 *   last_error?: Failure, last_failed_call?: FailedCall, traffic: Traffic}} Report
 * @typedef {{time: string, version: number, instance: string, stream: string, text: string}} LogLine
 *
 * @typedef {{path?: string, methods?: string[], host?: string, cron?: string, time_zone?: string,
 *   topic?: string, source?: string, prefix?: string, service?: string}} TriggerSpec
 * @typedef {{state: string, problem?: string, last_delivery?: {time: string, status: number},
 *   last_error?: Failure, next_runs?: string[]}} TriggerStatus
 * @typedef {{spec: TriggerSpec, status?: TriggerStatus}} Trigger
 *
 * @typedef {{build: string, build_error?: string, build_log?: string, build_log_start?: number, used_by?: string[]}} PackageStatus
 * @typedef {{metadata: Metadata, spec: {environment: string, build_command?: string}, status: PackageStatus}} Package
 *
 * @typedef {{namespace: string, environment: string, size: number, ready: number, starting: number,
 *   allocations: number, instances: number, problem?: string}} Pool
 * @typedef {{objects: Record<string, number>, pools: Pool[], namespaces?: string[], nomad_ui?: string, problems?: string[]}} Status
 */

/**
 * @template T
 * @typedef {{items: T[], next?: string}} Page
 */

/**
 * What a page of the dashboard gives to main.js.
 * @typedef {object} View
 * @property {string} title
 * @property {HTMLElement} element
 * @property {(signal: AbortSignal) => Promise<void>} refresh Is called again and again while the tab shows.
 * @property {(signal: AbortSignal) => Promise<void>} [follow] Runs for as long as the tab shows.
 */

export {};
