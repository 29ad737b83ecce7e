//! One run: a storm of faults, and then a calm in which the table must become whole.

use std::collections::BTreeSet;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use s3sink_api::report::Reason;
use s3sink_ledger::Fault;

use super::audit::forget_last_run;
use super::catalog::Slip;
use super::world::{SimulatedTable, World, pause};
use super::writer::Writer;

const TURN_MS: i64 = 50;

type Task = Pin<Box<dyn Future<Output = ()>>>;

/// Gives the kinds of events that it had, or what went wrong.
pub fn run(seed: u64, slip: Option<Slip>) -> Result<BTreeSet<&'static str>, String> {
    forget_last_run();
    let world = World::new(seed, slip);
    let mut writer = Writer::new(world.clone());
    storm(&world, &mut writer, world.chance(0.2))?;
    let table = world.table();
    if let Err(fault) = catch_up(&world, &table) {
        if fault.reason != Reason::TableDiverged || world.state().rolled_back.is_none() {
            return Err(format!("the table is stuck: {fault}"));
        }
        world.note("diverged");
        world.state().files.remove(&table.binding_key());
        storm(&world, &mut writer, false)?;
        catch_up(&world, &table).map_err(|fault| format!("the table is stuck after it was bound anew: {fault}"))?;
    } else if let Some(rows) = world.state().rolled_back.as_mut() {
        // Nobody has been told, so only other engines' rows may have gone.
        rows.retain(|&row| row < 0);
    }
    let mut state = world.state();
    match (state.violation.take(), state.lacking()?.first()) {
        (Some(violation), _) => Err(violation),
        (_, Some(row)) => Err(format!("row {row} is lost")),
        _ => Ok(std::mem::take(&mut state.events)),
    }
}

fn storm(world: &Arc<World>, writer: &mut Writer, may_roll_back: bool) -> Result<(), String> {
    let (mut writing, other_engine) = (pin!(writer.write(10 + world.below(40))), world.table());
    let mut workers = Vec::from_iter((0..=world.below(4)).map(|_| worker(world)));
    let (foreign_rate, kill_rate) = [(0.0, 0.0), (0.0005, 0.001), (0.003, 0.0005)][world.below(3)];
    while world.state().violation.is_none() {
        world.state().now_ms += TURN_MS;
        let turn = world.below(workers.len() + 1);
        match workers.get_mut(turn) {
            Some(task) if world.chance(kill_rate) => {
                world.note("kill");
                *task = worker(world);
            }
            Some(task) => drop(poll(task.as_mut())),
            None if poll(writing.as_mut()).is_ready() => break,
            None => {}
        }
        if world.chance(0.01) {
            deliver_late_request(world);
        }
        if world.chance(foreign_rate) {
            world.state().act_as_other_engine(&other_engine)?;
        }
        if may_roll_back && world.chance(0.001) && world.state().rolled_back.is_none() {
            world.state().roll_back()?;
        }
    }
    while deliver_late_request(world) {}
    world.state().violation.take().map_or(Ok(()), Err)
}

/// Returns whether there was one.
fn deliver_late_request(world: &World) -> bool {
    let state = &mut *world.state();
    let Some(index) = state.random.choice(0..state.late.len()) else { return false };
    let request = state.late.swap_remove(index);
    if state.apply(&request) {
        state.events.insert("late request applied");
    }
    true
}

/// Each commits and maintains as if it were the only one.
fn worker(world: &Arc<World>) -> Task {
    let (world, observer) = (world.clone(), world.clone());
    let table = world.table().observed(move |kind| observer.note(kind.label()));
    Box::pin(async move {
        let commit = async {
            loop {
                // Only a real cause may stop a worker, even for a moment.
                if let Err(fault) = commit_once(&world, &table).await
                    && !matches!(
                        fault.reason,
                        Reason::CatalogUnavailable | Reason::StoreUnavailable | Reason::TableFileMissing
                    )
                    && world.slip.is_none()
                    && world.state().rolled_back.is_none()
                {
                    world.state().violation = Some(format!("a false alarm: {fault}"));
                }
                pause(1 + world.below(40)).await;
            }
        };
        let maintain = async {
            loop {
                // A round may fail when others take its files away.
                let _ = table.maintain().await;
                pause(1 + world.below(300)).await;
            }
        };
        let ((), ()) = futures::join!(commit, maintain);
    })
}

/// Returns whether it took an entry.
pub async fn commit_once(world: &World, table: &SimulatedTable) -> Result<bool, Fault> {
    let demand = world.state().demand.clone();
    let Some(opened) = table.open(None).await? else { return Ok(false) };
    let heads = table.heads().await?;
    table.check_not_ahead(&opened.position, &heads)?;
    Ok(table.append(&heads, &demand).await?.is_some_and(|appended| appended.entries > 0))
}

fn catch_up(world: &World, table: &SimulatedTable) -> Result<(), Fault> {
    let fault_rate = std::mem::take(&mut world.state().fault_rate);
    let outcome = futures::executor::block_on(async {
        while commit_once(world, table).await? | table.maintain().await? {}
        Ok(())
    });
    world.state().fault_rate = fault_rate;
    outcome
}

pub fn poll<F: Future + ?Sized>(task: Pin<&mut F>) -> Poll<F::Output> {
    task.poll(&mut Context::from_waker(Waker::noop()))
}
